"""The instructions that Intel lists as having data operand independent timing (DOIT).

This is Intel's document 768547 in its revision of 2026-02-23. It was checked against a copy,
ct-check/x86-doit.txt in github.com/rozbb/kopis-rs at commit d11ea95, and not against Intel's page.

The names are those of the decoder, Zydis. A name is left out if it also stands for an instruction
that is not listed. For example, Intel lists `movsd` only as the string move, and `stosb`, `stosw`
and `stosd` only after `rep`.
"""

from itertools import product


def _names(*parts: str) -> set[str]:
    """Returns every name that is made of one word from each part. A dash stands for no letters.

    For example, `_names("- v", "pand por")` has pand, por, vpand and vpor.
    """
    return {"".join(words).replace("-", "") for words in product(*map(str.split, parts))}


_GENERAL = (
    _names("adc adcx add adox cmp dec imul inc lea mul mulx neg sbb sub")
    | _names("and andn not or test xor sar shl shlx shr shrx bt btc btr bts")
    | _names("rol ror rorx shld shrd bswap cqo")
    | _names("mov movsx movsxd movzx movsb movsw movsq pop push")
    | _names("cmov set", "- n", "b be l le o p s z")
)

_MASKS = _names("k", "add and andn mov not or ortest shiftl shiftr test xnor xor", "b w d q")
_MASKS |= _names("kunpck", "bw wd dq")

# These are listed only without a leading v.
_SSE_ONLY = (
    _names("movaps movups movss movdq2q xorps")
    | _names("sha1", "msg1 msg2 nexte rnds4")
    | _names("sha256", "msg1 msg2 rnds2")
)

# Each is listed both as it is and with a leading v.
_SSE = (
    _names("lddqu movd movq movddup movdqa movdqu movntdq movntdqa movshdup movsldup")
    | _names("p", "and andn or xor test alignr blendvb blendw clmulqdq movmskb")
    | _names("p", "add sub cmpeq cmpgt extr insr", "b w d q")
    | _names("p", "abs sign", "b w d")
    | _names("p", "adds addus subs subus avg", "b w")
    | _names("ph", "add sub", "w d sw")
    | _names("pmaddwd pmaddubsw psadbw mpsadbw phminposuw")
    | _names("gf2p8", "affineqb affineinvqb mulb")
    | _names("p", "max min", "sb sw ub ud uw")
    | _names("pmul", "dq hrsw huw hw ld lw udq")
    | _names("pmov", "sx zx", "bw bd bq wd wq dq")
    | _names("pshuf", "b d hw lw")
    | _names("ps", "ll rl", "w d q dq")
    | _names("psra", "w d")
    | _names("pack", "ss us", "dw wb")
    | _names("punpck", "h l", "bw wd dq qdq")
    | _names("aes", "dec declast enc enclast imc keygenassist")
)

_AVX = (
    _names("movdq", "a32 a64 u8 u16 u32 u64")
    | _names("p", "and andn or xor ternlog lzcnt rol rolv ror rorv", "d q")
    | _names("p", "blendm broadcast cmpu testm testnm movm2", "b w d q")
    | _names("pcmp", "b w q")
    | _names("pmov", "b w d q", "2m")
    | _names("pmov", "- s us", "qb qw qd db dw wb")
    | _names("p", "max min", "sq uq")
    | _names("ps", "ll rl ra", "v", "w d q")
    | _names("psh", "l r", "d dv", "w d q")
    | _names("pmadd52huq pmadd52luq pmullq pabsq psraq pblendd alignd alignq blendmps blendmpd")
    | _names("perm", "- i2 t2", "w d q ps pd")
    | _names("permilps permilpd perm2f128 perm2i128 broadcastss broadcastsd zeroall zeroupper")
    | _names("broadcast extract insert", "f i", "128 32x4 32x8 64x2 64x4")
    | _names("broadcast", "f i", "32x2")
    | _names("compress expand", "ps pd")
    | _names("movsd dbpsadbw pbroadcastmb2q pbroadcastmw2d")
    | _names("shuf", "f i", "32x4 64x2")
)

LISTED = frozenset(_GENERAL | _MASKS | _SSE_ONLY | _SSE | {f"v{name}" for name in _SSE | _AVX})

# On some CPUs, the promise holds for these only while MXCSR is 0x1fbf. Intel calls that MXCSR
# configuration dependent timing (MCDT).
NEED_MXCSR = frozenset(
    _names("- v", "pmul", "dq hrsw huw hw ld lw udq")
    | _names("- v", "pmadd", "ubsw wd")
    | _names("vplzcntd vplzcntq vpmadd52huq vpmadd52luq vpmullq")
)
