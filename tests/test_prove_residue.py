"""Secrets that calls leave behind: what a careless prover would miss, and what it would blame."""

import subprocess
from collections import Counter

import pytest
from prove_subjects import SOURCE

from ctexp.harness.build import Target, build
from ctexp.harness.files import ROOT
from ctexp.leakage.prove.prover import examine
from ctexp.leakage.prove.scope import Scope
from ctexp.scripts.running.catalogue import resolve

pytestmark = pytest.mark.slow  # the prover must be compiled first

EXPONENT = frozenset({"exponent"})
# `burn` zeroes the stack below its caller's frame. `forget` clears the general registers.
HELPERS = r"""
#define APART __attribute__((noinline, unused)) static
#define KEEP(p) __asm__ volatile("" : : "r"(p) : "memory")
#ifdef __x86_64__
#define burn(bytes) __asm__ volatile("mov %0, %%ecx; lea -%c0(%%rsp), %%rdi; xor %%eax, %%eax;" \
    "rep stosb" : : "i"(bytes) : "rax", "rcx", "rdi", "memory", "cc")
#define forget() __asm__ volatile(".irp r,ax,cx,dx,si,di; xor %%e\\r, %%e\\r; .endr;" \
    ".irp r,8,9,10,11; xor %%r\\r, %%r\\r; .endr" \
    : : : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc", "memory")
#define PRESERVED "rbx"
#else
#define burn(bytes) __asm__ volatile("mov x9, %0; sub x9, sp, x9; 1: str xzr, [x9], 8;" \
    "cmp sp, x9; b.ne 1b" : : "i"(bytes) : "x9", "memory", "cc")
#define forget() __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9; mov x\\r, 0; .endr; cmp x0, 0" \
    : : : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "cc", "memory")
#define PRESERVED "x19"
#endif
#define hold(value, call) { register unsigned long held __asm__(PRESERVED) = value; \
    __asm__ volatile("" : "+r"(held)); call; __asm__ volatile("" : "+r"(held)); }
APART void spread(volatile unsigned long *to, const unsigned long *from, int count) {
    for (int i = 0; i < count; i++) to[i] = *(const volatile unsigned long *)from + i;
}
APART void in_frame(const unsigned long *from) { unsigned long t[100]; spread(t, from, 100); }
APART void in_aligned_frame(const unsigned long *from) {
    _Alignas(64) unsigned long t[96]; spread(t, from, 96);
}
APART void saves(void) {
    for (volatile int i = 0; i < 100; i++) __asm__ volatile("" : : : PRESERVED);
}
static const unsigned long public = 5;
#define by_chance(p) (hide((limb)(p)) >> 12 & 1) /* a public bit that the prover does not know */
"""


def totals(outcome, secret="exponent"):
    assert outcome.complete, outcome.stop
    most = Counter()
    for left in outcome.residue:
        count = left.bytes[secret]
        most[left.place] = (
            most["heap"] + count if left.place == "heap" else max(most[left.place], count)
        )
    return dict(+most)


@pytest.fixture
def leaves(prove):
    def ask(modexp, secrets=EXPONENT, **parts):
        return prove(modexp, top=HELPERS, secrets=secrets, seeks_residue=True, **parts)

    ask.choose = prove.choose
    return ask


def in_memory(outcome):
    return {place: count for place, count in totals(outcome).items() if place != "registers"}


def rarely(*case):
    return pytest.param(*case, marks=pytest.mark.exhaustive)


BLOCK = "limb *p = malloc(64); spread(p, e, 8);"
IN_THREAD = '__thread __attribute__((tls_model("initial-exec")))'
BUFFER = "limb t[40]; spread(t, e, 40);"


@pytest.mark.parametrize(
    ("modexp", "expected"),
    [
        (BUFFER + "memset(t, 0, sizeof t);", {"stack": 320}),  # which the compiler drops
        (BUFFER + "explicit_bzero(t, sizeof t);", {}),
        (BUFFER + "explicit_bzero(t, sizeof t - 3);", {"stack": 3}),
        rarely("volatile limb in_red_zone = e[0]; (void)in_red_zone;", {"stack": 8}),
        # The last call is replayed from a summary, after a wipe.
        ("for (int i = 0; i < 9; i++) { burn(2048); in_frame(e); } KEEP(c);", {"stack": 800}),
        ("for (int i = 0; i < 9; i++) { in_frame(e); in_frame(&public); } KEEP(c);", {}),
        # The summary was recorded with a public value in the register that it saves.
        ("for (int i = 0; i < 9; i++) hold(hide(i == 8) ? e[0] : 1, saves());", {"stack": 8}),
        rarely("hold(e[0], saves()); burn(256);", {}),
        ("in_aligned_frame(e); burn(1024);", {}),
        rarely("if (c->calls++ == 1000) in_frame(e); else burn(2048); KEEP(c);", {"stack": 800}),
        rarely(f"static {IN_THREAD} volatile limb own; own = e[0]; (void)own;", {"static": 8}),
        (BLOCK + "memset(p, 0, 64); free(p);", {"heap": 64}),
        rarely(BLOCK + "explicit_bzero(p, 64); free(p);", {}),
        (BLOCK + "p = realloc(p, 4096); explicit_bzero(p, 4096); free(p);", {"heap": 64}),
        rarely("hold(e[0], { void *p = malloc(8); KEEP(p); free(p); });", {"stack": 8}),
        rarely("spread(r, e, 2);", {}),
    ],
)
def test_the_bytes_in_memory_are_counted(leaves, modexp, expected):
    assert in_memory(leaves(modexp)) == expected


def test_a_wipe_must_reach_an_aligned_frame_wherever_that_lies(leaves):
    """The wipe covers the frame's 768 bytes only at the highest of their four places."""
    assert 768 <= totals(leaves("in_aligned_frame(e); KEEP(c);"))["stack"] <= 768 + 48
    assert "stack" in totals(leaves("in_aligned_frame(e); burn(800);"))


def test_the_context_counts_after_release_and_names_its_writer(leaves):
    outcome = leaves("spread(c->words, e, 4);", release="explicit_bzero(c->words, 24);")
    (left,) = (each for each in outcome.residue if each.place == "context")
    (write,) = left.writes
    assert (left.after, write.bytes["exponent"]) == ("release", 8)
    assert "to[i] =" in write.location.finding.source


def test_a_block_that_nothing_points_to_any_more_counts(leaves):
    outcome = leaves(
        "if (!c->calls) { kept = malloc(64); spread(kept, e, 8); c->calls = 1; }",
        helpers="static limb *volatile kept;",
        release="kept = 0;",
    )
    assert in_memory(outcome)["heap"] >= 64


def test_what_a_constructor_keeps_of_its_unknown_arguments_is_no_residue(leaves):
    keeps = """static volatile long count;
        __attribute__((constructor)) static void start(long argc) { count = argc; }"""
    assert totals(leaves("", helpers=keeps)) == {}


def test_each_secret_is_counted_apart_and_after_the_call_that_left_it(leaves):
    secrets = frozenset({"exponent", "modulus"})
    outcome = leaves("", prepare="in_frame(m); forget();", secrets=secrets)
    assert [(it.place, it.after) for it in outcome.residue] == [("stack", "prepare")]
    assert (totals(outcome), totals(outcome, "modulus")) == ({}, {"stack": 800})


REGISTERS = {
    "vector": {"x86_64": ("movq %0, %%xmm9", "xmm9"), "aarch64": ("mov v20.d[1], %0", "v20")},
    "upper half": {
        "x86_64": ("vmovq %0, %%xmm9; vpbroadcastq %%xmm9, %%ymm9; pxor %%xmm9, %%xmm9", "ymm9"),
        "aarch64": ("mov v9.d[1], %0", "v9"),
    },
    "mask": {"x86_64": ("kmovq %0, %%k3", "k3"), "aarch64": ("mov x14, %0", "x14")},
    "rare": {"x86_64": ("movq %0, %%mm1; emms", "x87"), "aarch64": ("mov x17, %0", "x17")},
    "status": {
        "x86_64": ("cvtsi2sd %0, %%xmm1; pxor %%xmm1, %%xmm1", "mxcsr"),
        "aarch64": ("scvtf d1, %0; movi d1, 0", "fpsr"),
    },
}


@pytest.mark.parametrize(
    "kind", ["upper half", *map(rarely, sorted(REGISTERS.keys() - {"upper half"}))]
)
def test_a_register_is_named_with_its_line(leaves, kind):
    code, name = leaves.choose(REGISTERS[kind])
    (left,) = leaves(f'__asm__ volatile("{code}" : : "r"(e[0])); forget();').residue
    (write,) = left.writes
    assert set(write.registers) == {name}
    assert write.location.finding.source == "MODEXP;"


def test_a_library_function_may_keep_a_register_or_copy_through_it(leaves):
    code, name = leaves.choose(REGISTERS["vector"])
    load = f'__asm__ volatile("{code}" : : "r"(hide(i == 8) ? e[0] : 1));'
    wipe = "APART void wipe(void *p) { saves(); explicit_bzero(p, 64); KEEP(p); }"
    kept = leaves(f"for (int i = 0; i < 9; i++) {{ {load} wipe(c); }} forget();", helpers=wipe)
    assert {it for left in kept.residue for w in left.writes for it in w.registers} == {name}
    assert "registers" in totals(leaves("memcpy(r, e, hide(16)); forget();"))
    assert totals(leaves("memcpy(r, b, hide(16)); explicit_bzero(c, 64);")) == {}


@pytest.mark.parametrize(
    "body",
    [
        "hide(memcmp(e, c, hide(16)));",
        "if (e[0] & 1) memcpy(r, c, hide(16));",
        rarely("if (e[0] & 1) { memcpy(r, c, hide(16)); KEEP(c); } else memmove(r, b, hide(16));"),
    ],
)
def test_a_library_function_may_leave_what_it_compared_or_which_arm_ran(leaves, body):
    inner = (
        f"APART void inner(state *c, limb *r, const limb *b, const limb *e) {{ {body} KEEP(c); }}"
    )
    outcome = leaves("inner(c, r, b, e); burn(2048); forget();", helpers=inner)
    names = {it for left in outcome.residue for write in left.writes for it in write.registers}
    assert names & {"xmm1", "v1"}


CHOOSE = """APART limb choose(const limb *e) {
    if (e[0] & 1) return hide(1); KEEP(e); return hide(2);
}"""
MIXTURES = {
    "inserted": {
        "x86_64": ("pinsrw $0, %k0, %%xmm9", "xmm9"),
        "aarch64": ("mov v20.h[0], %w0", "v20"),
    },
    "added": {
        "x86_64": ("movq %0, %%xmm8; paddd %%xmm8, %%xmm9", "xmm9"),
        "aarch64": ("fmov d21, %0; add v20.4s, v20.4s, v21.4s", "v20"),
    },
    "general": {"x86_64": ("xor %0, %%r11", "r11"), "aarch64": ("eor x14, x14, %0", "x14")},
    "status": REGISTERS["status"],
}


@pytest.mark.parametrize("kind", ["inserted", *map(rarely, sorted(MIXTURES.keys() - {"inserted"}))])
def test_what_a_secret_branch_decides_counts_when_it_is_mixed_with_leftovers(leaves, kind):
    code, name = leaves.choose(MIXTURES[kind])
    outcome = leaves(f'__asm__ volatile("{code}" : : "r"(choose(e)));', helpers=CHOOSE)
    assert name in {it for left in outcome.residue for w in left.writes for it in w.registers}


def test_what_a_secret_branch_decides_counts_when_it_is_copied_with_padding(leaves):
    helpers = """static volatile limb kept;
        APART void pad(unsigned *pair, limb n) {
            pair[0] = n; KEEP(pair); memcpy(&n, pair, 8); kept = n;
        }"""
    modexp = "unsigned *pair = __builtin_alloca(hide(8)); pad(pair, choose(e)); KEEP(pair);"
    assert "static" in totals(leaves(modexp, helpers=CHOOSE + helpers))


@pytest.mark.parametrize(
    ("modexp", "place"),
    [
        ("if (e[0] & 1) { KEEP(c); c->other = 1; } else c->other = 2;", "context"),
        ("if (e[0] & 1) in_frame(&public); KEEP(c);", "stack"),
        rarely("volatile limb n = 0; if (e[0] & 1) n = 1; (void)n;", "stack"),
        rarely("if (e[0] & 1) { limb *p = malloc(8); spread(p, &public, 1); free(p); }", "heap"),
    ],
)
def test_what_a_secret_branch_decides_counts(leaves, modexp, place):
    assert place in totals(leaves(modexp))


def test_a_choice_counts_in_the_next_call_although_it_leads_to_no_new_state(leaves):
    """Call 1 stores an unknown public value, call 2 chooses one, and call 3 leaves it behind."""
    helpers = "APART void deep(limb n) { volatile limb t[200]; t[0] = n; KEEP(t); }"
    modexp = "deep(c->other); c->other = c->calls ? choose(e) : hide((limb)b) >> 8; c->calls = 1;"
    outcome = leaves(f"{modexp} burn(512);", helpers=CHOOSE + helpers, expects_erasure=True)
    assert "deep" in bytes_by_function(outcome, "stack")


@pytest.mark.exhaustive
@pytest.mark.parametrize(("call", "operand"), [("prepare", "m"), ("modexp", "e")])
def test_a_choice_counts_in_the_next_turn_although_it_leads_to_no_new_state(leaves, call, operand):
    """Turn 3 is the first to choose a value, and only turn 4 frees it."""
    helpers = "APART void drop(limb n) { limb *p = malloc(8); *p = n; KEEP(p); free(p); }"
    loop = f"""volatile limb n = 0, turn = 0;
        do {{
            drop(n);
            if (turn == 2) n = choose({operand} + 1); else n = hide((limb)c) >> 8, turn++;
            burn(2048); forget();
        }} while (by_chance(c));"""
    secret = "modulus" if call == "prepare" else "exponent"
    parts = {"modexp": "", call: loop, "helpers": CHOOSE + helpers, "expects_erasure": True}
    assert "heap" in totals(leaves(secrets=frozenset({secret}), **parts), secret)


# In each case a secret branch shows only in bytes that hold no secret and no unknown number.
TRACES = {
    "a freed pointer": (
        "APART void drop(void *n) { void **p = malloc(8); *p = n; KEEP(p); free(p); }",
        "if (e[0] & 1) drop(r); KEEP(c);",
        "heap",
    ),
    "the allocator's frames": (
        "APART void maybe(const limb *e) { if (e[0] & 1) free((void *)hide((limb)malloc(8))); }",
        "maybe(e); burn(128);",
        "stack",
    ),
    "a chosen index into fresh memory": (
        CHOOSE,
        "limb *p = malloc(32); p[choose(e) & 3] = 1; KEEP(p); free(p);",
        "heap",
    ),
    "a copy of a dead frame": (
        """static volatile limb kept;
        APART void put(limb n) { volatile limb t[4] = {n, n, n, n}; KEEP(t); }
        APART void get(void) { limb t[4]; KEEP(t); kept = t[2]; }
        APART void one(void) { put(1); get(); KEEP(1); }
        APART void two(void) { put(2); get(); KEEP(2); }""",
        "if (e[0] & 1) one(); else two();",
        "static",
    ),
    "a frame that a long jump leaves": (
        """APART void deep(jmp_buf back) { _Alignas(64) limb t[64]; spread(t, &public, 64);
            longjmp(back, 1); }
        APART void maybe(const limb *e) { jmp_buf b; if (!setjmp(b) && (e[0] & 1)) deep(b); }""",
        "maybe(e); burn(384);",
        "stack",
    ),
    # The summary of `maybe` is recorded where its wipe changes nothing. In turn 3 it changes t[0].
    "a wipe on one side": (
        """APART void deep(limb n) { volatile limb t[200]; t[0] = n; KEEP(t); }
        APART void wipe(void) { burn(2048); }
        APART void wipe_more(void) { burn(4096); }
        APART void maybe(const limb *e) { saves(); if (e[0] & 1) wipe(); KEEP(e); }""",
        """for (volatile limb i = 0; i < 4; i++) {
            wipe_more(); deep(i == 3); burn(512); maybe(e); burn(512);
        }""",
        "stack",
    ),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("trace", TRACES)
def test_the_traces_of_a_secret_branch_count(leaves, trace):
    helpers, modexp, place = TRACES[trace]
    assert place in totals(leaves(modexp, helpers=helpers, expects_erasure=True))


@pytest.mark.exhaustive
def test_the_allocators_frames_do_not_hide_a_choice_that_lies_beneath_them(leaves):
    helpers = """APART void put(limb n) { volatile limb t[40]; spread(t, &n, 8); KEEP(t); }
        APART void allocate(void) { free((void *)hide((limb)malloc(8))); KEEP(1); }"""
    code = "if (e[0] & 1) put(1); else put(2); forget(); allocate(); burn(200);"
    assert totals(leaves(code, helpers=helpers, expects_erasure=True))["stack"] >= 64


@pytest.mark.exhaustive
def test_a_library_function_may_leave_a_comparison_in_the_flags(leaves):
    outcome = leaves(
        "spread(c->words, e, 4);",
        helpers="static int (*volatile compare)(const void *, const void *, size_t) = memcmp;",
        release="compare(c->words, c->words + 2, 16);",  # a tail call, so no flag changes after it
    )
    writes = (it for left in outcome.residue if left.after == "release" for it in left.writes)
    assert any("flags" in it.registers for it in writes)


@pytest.mark.exhaustive
def test_a_load_that_the_prover_cannot_follow_may_find_any_secret(leaves):
    outcome = leaves(
        "spread(table, e, 4);",
        helpers="static limb table[4];",
        release="volatile limb n = table[hide((limb)c) >> 12]; (void)n;",
    )
    assert ("stack", "release") in [(left.place, left.after) for left in outcome.residue]


@pytest.mark.exhaustive
def test_the_return_address_is_not_blamed_on_an_earlier_call(leaves):
    outcome = leaves("while (by_chance(b)) c->other = choose(e);", helpers=CHOOSE)
    assert bytes_by_function(outcome, "stack").keys() <= {"modexp", "choose"}


def test_a_freed_block_counts_although_another_size_has_freed_it_first(leaves):
    helpers = """static volatile int has_other_size;
        APART void drop(limb n) { saves(); limb *p = malloc(8); *p = n; KEEP(p); free(p); }"""
    outcome = leaves(
        "drop(b[0]); if (has_other_size) drop(e[0]); KEEP(c);",
        prepare="if (bits != 256) has_other_size = 1;",
        helpers=helpers,
        secrets=frozenset({"exponent", "base"}),
        bits=256,
        other_bits=(128,),
    )
    assert "heap" in totals(outcome)


def test_a_secret_branch_leaves_nothing_once_all_is_wiped(leaves):
    helpers = "APART void maybe(const limb *e) { if (e[0] & 1) in_frame(&public); KEEP(e); }"
    assert in_memory(leaves("maybe(e); burn(2048);", helpers=helpers)) == {}


# `first` and `second` each store half a word of the exponent.
# `saves` makes a function long enough to get a summary.
TWO_WRITERS = """
    typedef volatile unsigned half;
    APART void first(half *to, const limb *e) { *to = e[0]; }
    APART void second(half *to, const limb *e) { *to = e[1]; }
    APART void maybe(half *to, const limb *e) { saves(); if (by_chance(e)) first(to, e); KEEP(e); }
    APART void drop(half *block) { saves(); free((void *)block); KEEP(0); }
"""
TWICE = "for (volatile limb i = 0; i < hide(2); i++)"
BOTH = {"first": 4, "second": 4}


def bytes_by_function(outcome, place):
    assert outcome.complete, outcome.stop
    writes = (it for left in outcome.residue if left.place == place for it in left.writes)
    return {
        it.location.finding.function: it.bytes["exponent"] for it in writes if it.bytes["exponent"]
    }


@pytest.mark.parametrize(
    ("modexp", "expected"),
    [
        ("if (by_chance(b)) first(w, e); else second(w, e);", BOTH),
        ("first(w, e); second(w + 1, e);", BOTH),
        rarely("first(w, e); first(w + 1, e); second(w, e); second(w + 1, e);", {"second": 8}),
        rarely("if (by_chance(b)) first(w, e); else second(w, &public);", {"first": 4}),
        rarely("if (c->calls) first(w, e); else second(w, e); c->calls = 1;", BOTH),
        rarely("first(w, e); second(w + 2 * by_chance(b), e);", {"first": 4, "second": 8}),
        # The second call of `maybe` differs from the first only in who wrote its cell before.
        (TWICE + "{ (i ? second : first)(w, e); burn(512); maybe(w, e); }", BOTH),
    ],
)
def test_every_line_that_may_have_left_a_byte_is_named(leaves, modexp, expected):
    outcome = leaves(f"half *w = (half *)c->words; {modexp}", helpers=TWO_WRITERS)
    assert bytes_by_function(outcome, "context") == expected


@pytest.mark.exhaustive
def test_a_summary_of_freeing_a_block_does_not_hide_its_next_writer(leaves):
    modexp = TWICE + "{ half *p = malloc(8); (i ? second : first)(p, e); burn(512); drop(p); }"
    outcome = leaves(modexp, helpers=TWO_WRITERS)
    assert bytes_by_function(outcome, "heap") == BOTH


@pytest.mark.exhaustive
def test_a_pointer_keeps_its_writer_when_it_becomes_a_number(leaves):
    helpers = "APART void point(state *c, limb *r, const limb *e) { c->pointer = r + (e[0] & 1); }"
    outcome = leaves("point(c, r, e);", helpers=helpers)
    assert bytes_by_function(outcome, "context").keys() == {"point"}


@pytest.mark.exhaustive
def test_a_dead_value_keeps_its_writer_when_half_of_it_is_overwritten(leaves):
    helpers = """APART void whole(void) { volatile limb t[200]; t[0] = hide(-1); KEEP(t); }
        APART void part(void) { volatile unsigned t[400]; t[0] = hide(1); KEEP(t); }"""
    outcome = leaves("if (e[0] & 1) { whole(); part(); } burn(512);", helpers=helpers)
    assert bytes_by_function(outcome, "stack").keys() >= {"whole", "part"}


def test_a_register_names_its_writer_on_each_path(leaves):
    code, _ = leaves.choose(REGISTERS["vector"])
    helpers = "".join(
        f'APART void {name}(const limb *e) {{ __asm__ volatile("{code}" : : "r"(e[{limb}])); }}'
        for limb, name in enumerate(BOTH)
    )
    modexp = "if (by_chance(b)) first(e); else second(e); forget();"
    assert bytes_by_function(leaves(modexp, helpers=helpers), "registers").keys() == BOTH.keys()


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    program = tmp_path_factory.mktemp("probe") / "probe"
    flags = ["-O2", "-fno-builtin", "-Wl,-z,now", f"-I{ROOT / 'harness' / 'include'}"]
    subprocess.run(["gcc", *flags, SOURCE.with_name("residue_probe.c"), "-o", program], check=True)
    return program


def natively_and_proved(probe, built, bits):
    counts = subprocess.run([probe, built.path, str(bits)], check=True, capture_output=True).stdout
    native = dict(
        zip(("stack", "static", "context", "heap"), map(int, counts.split()), strict=True)
    )
    scope = Scope(bits, (bits,), EXPONENT, seeks_residue=True)
    return dict(+Counter(native)), in_memory(examine(built, scope))


def test_the_planted_counts_are_those_of_native_runs(probe, tmp_path):
    modexp = BLOCK + "free(p); static limb s[3]; spread(s, e, 3); spread(c->words, e, 5);"
    lines = [HELPERS, f"#define MODEXP {modexp} in_frame(e); KEEP(c)", f'#include "{SOURCE}"\n']
    (tmp_path / "impl.c").write_text("\n".join(lines))
    native, proved = natively_and_proved(
        probe, build(Target(resolve([str(tmp_path)])[0], "gcc")), 128
    )
    assert native == proved == {"stack": 800, "static": 24, "context": 40, "heap": 64}


@pytest.mark.parametrize("opt", ["O2", rarely("O0"), rarely("O3")])
def test_the_counts_of_real_arithmetic_are_close_to_those_of_native_runs(probe, opt):
    """The controls' own entry is a whole exponentiation that wipes nothing."""
    impl = resolve([str(ROOT / "leakage" / "controls")])[0]
    native, proved = natively_and_proved(probe, build(Target(impl, "gcc", opt)), 1024)
    assert native["stack"] > 256
    for place in {*native, *proved}:
        assert native.get(place, 0) <= proved[place] <= 1.1 * native.get(place, 0) + 32
