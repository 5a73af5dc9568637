"""The instructions whose time Arm makes independent of their data while PSTATE.DIT is set.

This is the list in section C5.2.4 of the Arm Architecture Reference Manual, as read in a third
party's conversion to text, and only as far as the prover has rules. The names are the decoder's, so
an alias goes by its instruction: `lsl` is `ubfm`, and `cmp` is `subs`. Arm lists only the scalar
forms of `srshr`, `srsra`, `urshr` and `ursra`, so they are left out.
"""

_GENERAL = """
    add adds sub subs adc adcs sbc sbcs ccmn ccmp csel csinc csinv csneg
    madd msub smaddl smsubl smulh umaddl umsubl umulh
    and ands bic bics eon eor orn orr
    bfm sbfm ubfm extr asrv lslv lsrv rorv cls clz rbit rev rev16 rev32
    crc32b crc32h crc32w crc32x crc32cb crc32ch crc32cw crc32cx
"""

_VECTOR = """
    abs neg addp addv mul mla mls not bif bit bsl cnt sqdmulh sqrdmulh sqrdmlah
    cmeq cmge cmgt cmhi cmhs cmle cmlt cmtst shl sli sri fcsel
    dup ins ext tbl tbx trn1 trn2 uzp1 uzp2 zip1 zip2 rev64
"""

_CRYPTOGRAPHIC = """
    aesd aese aesimc aesmc pmul pmull pmull2 bcax eor3 rax1 xar
    sha1c sha1h sha1m sha1p sha1su0 sha1su1 sha256h sha256h2 sha256su0 sha256su1
    sha512h sha512h2 sha512su0 sha512su1
"""

# Each is listed with a leading s and a leading u.
_SIGNED_OR_NOT = """
    aba abd adalp addlp addlv dot hadd hsub max maxp maxv min minp minv mov shl shr sra
"""
_WIDENING = "abal abdl addl addw subl subw mlal mlsl mull shll"
# These and the widening ones are also listed with a trailing 2.
_BY_HALVES = "addhn raddhn subhn rsubhn shrn rshrn shll xtn"

_MEMORY = """
    ldr ldrb ldrh ldrsb ldrsh ldrsw ldur ldurb ldurh ldursb ldursh ldursw ldp ldpsw ldnp
    str strb strh stur sturb sturh stp stnp ld1 ld2 ld3 ld4 ld1r ld2r ld3r ld4r st1 st2 st3 st4
    ldar ldapr stlr ldxr ldaxr stxr stlxr ldxp ldaxp stxp stlxp
    ldapur ldapurb ldapurh ldapursb ldapursh ldapursw stlur stlurb stlurh
    ldadd ldclr ldeor ldset ldsmax ldsmin ldumax ldumin
"""


def _with_signs(names: str) -> list[str]:
    return [sign + name for sign in "su" for name in names.split()]


LISTED = frozenset(
    f"{_GENERAL} {_VECTOR} {_CRYPTOGRAPHIC} {_MEMORY}".split()
    + _with_signs(_SIGNED_OR_NOT)
    + [name + half for name in _with_signs(_WIDENING) + _BY_HALVES.split() for half in ("", "2")]
)
