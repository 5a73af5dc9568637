import json

import pytest

from ctexp.harness.errors import InputError
from ctexp.harness.vectors import load_vectors

TEXT = """\
# A comment
ModExp = 02
A = -04
E = 01
M = 03

ModExp = 0
A = 2
E = 3
M = 8

ModExp = 18
A = 2
E = a
M = 7d
"""


def load(tmp_path, content, name="vectors.txt"):
    path = tmp_path / name
    path.write_bytes(content.encode())
    vectors = load_vectors([path])
    by_size, (account,) = vectors.suites, vectors.files
    cases = [(s.modulus, c) for suites in by_size.values() for s in suites for c in s.cases]
    return [(m, c.base, c.exponent, c.expected) for m, c in cases], account


@pytest.mark.parametrize(
    "text",
    [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.upper().replace(" = ", "="), TEXT.rstrip()],
)
def test_boringssl_bases_are_reduced_and_the_rest_is_named(tmp_path, text):
    cases, account = load(tmp_path, text)
    assert cases == [(3, 2, 1, 2), (125, 2, 10, 24)]
    assert (account.vectors, account.outside_abi) == (3, {"line 7": "the modulus is even"})


def wycheproof(test, **key):
    key = {"modulus": "0ca1", "publicExponent": "11", "privateExponent": "0ac1"} | key
    return json.dumps({"testGroups": [{"privateKey": key, "tests": [{"tcId": 1} | test]}]})


def test_wycheproof_decrypts_whole_and_by_crt(tmp_path):
    parts = {"prime1": "3d", "prime2": "35", "exponent1": "35", "exponent2": "31"}
    cases, _ = load(tmp_path, wycheproof({"ct": "0ae6"}, **parts), "v.json")
    assert cases == [(3233, 2790, 2753, 65), (61, 45, 53, 4), (53, 34, 49, 12)]


def test_wycheproof_signs(tmp_path):
    cases, _ = load(tmp_path, wycheproof({"sig": "41"}), "v.json")
    assert cases == [(3233, 2790, 2753, 65)]


OTHER_OPERATIONS = """\
Title = Products

ModMul = 1
A = 2
B = 4
M = 7

ModMul = 2
A = 3
B = 3
M = 7

A = -4
M = b
ModSquare = 5

ModSqrt = -1
A = 3
P = 7
"""
RSADP = """\
[mod = 12]

COUNT = 0
n = 0ca1
e = 11
d = 0ac1
c =  0ae6
Result = Pass
k = 41

c^d = 41
k^e = 0ae6
d =
COUNT = 1

n = 0ca1
e = 11
d = 0ac1
c = 0fff
Result = Fail
d
"""
RSASP1 = "".join(
    f"COUNT = 0\n\nn = ca1\np = 3d\nq = 35\ne = 11\nd = ac1\nEM = {message}\nS = {signature}\n\n"
    for message, signature in (("ae6", "41"), ("fff", "FAIL: out of range"))
)


def call(lengths, operands, **keys):
    return {"Input": "".join(f"{length:064x}" for length in lengths) + operands} | keys


ETHEREUM = json.dumps(
    [
        call((1, 1, 2), "020a007d", Expected="0018", Name="whole"),
        call((1, 1, 2), "020a01", Expected="0000"),  # the missing byte is 0, so m = 256
        call((1, 1 << 200, 1), "02", Expected="00"),
        call((1, 1, 1), "", ExpectedError="out of gas"),
    ]
)
BOTAN = """\
[ModExp]
# 10 is ten here
Base = 2
Exponent = 10
Modulus = 0x7D
Output = 24

Base = -0x4
Exponent = 1
Modulus  = 3
Output = 2
"""
MBEDTLS = """\
Sum #1: a = b
mpi_add_mpi:"1":"2":"3"

Power #1
depends_on:MBEDTLS_BIGNUM_C
mpi_exp_mod:"2":"a":"7d":"18":0

With radixes
mbedtls_mpi_exp_mod:10:"2":10:"10":16:"7d":10:"24":0

The modulus stands for 0
mpi_exp_mod:"-3":"3":"1b":"1b":0

An empty exponent
mpi_exp_mod:"4":"":"9":"1":0

An even modulus
mpi_exp_mod:"2":"a":"8":"0":MBEDTLS_ERR_MPI_BAD_INPUT_DATA

In Montgomery form, with 2^64 = 116
mpi_core_exp_mod:"000000000000007d":"6b":"0a":"22"
"""


def acvp(*tests, mode="signaturePrimitive"):
    tests = [{"tcId": 1, "n": "0CA1", "e": "11", "d": "0AC1", "dmp1": ""} | it for it in tests]
    return {"vsId": 0, "algorithm": "RSA", "mode": mode, "testGroups": [{"tests": tests}]}


ACVP = json.dumps(
    acvp({"message": "0AE6", "signature": "41"}, {"message": "01", "testPassed": False})
)
CRT_KEY = {"d": "", "p": "3D", "q": "35", "dmp1": "35", "dmq1": "31"}
ACVP_PROMPTS = json.dumps(
    [
        {"acvVersion": "1.0"},
        acvp({"ct": "0AE6"} | CRT_KEY, {"ct": "0FFF"}, {"d": ""}, mode="DecryptionPrimitive"),
        acvp({"message": "0AE6", "signature": "42"}, mode="sigGen"),
    ]
)
RSA_CASE, FAILS = [(3233, 2790, 2753, 65)], {"the operation is meant to fail": 1}
FORMATS = {
    "other operations": (
        OTHER_OPERATIONS,
        [(7, 3, 2, 2), (11, 7, 2, 5)],
        {"ModMul is not a modular power": 1, "ModSqrt is not a modular power": 1},
    ),
    "RSADP": (RSADP, RSA_CASE, FAILS),
    "RSASP1": (RSASP1, RSA_CASE, FAILS),
    "Botan": (BOTAN, [(125, 2, 10, 24), (3, 2, 1, 2)], {}),
    "Mbed TLS": (
        MBEDTLS,
        [*[(125, 2, 10, 24)] * 3, (27, 24, 3, 0), (9, 4, 0, 1)],
        FAILS | {"mpi_add_mpi is not a test of a modular power": 1},
    ),
    "ACVP": (ACVP, RSA_CASE, FAILS),
    "ACVP prompts": (
        ACVP_PROMPTS,
        [(61, 45, 53, 4), (53, 34, 49, 12)],
        FAILS | {"the test has no private key": 1, "RSA sigGen is not an RSA primitive": 1},
    ),
    "Ethereum": (
        ETHEREUM,
        [(125, 2, 10, 24)],
        {"an operand has more than 4096 bytes": 1, "the call is meant to fail": 1},
    ),
}


@pytest.mark.parametrize("name", ["v.txt", "v.json"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize(("text", "expected", "skipped"), FORMATS.values(), ids=FORMATS)
def test_the_structure_chooses_the_reader(tmp_path, text, expected, skipped, newline, name):
    cases, account = load(tmp_path, text.replace("\n", newline), name)
    assert (cases, account.skipped) == (expected, skipped)


def test_a_long_decimal_number_is_read(tmp_path):
    text = f"Base = 2\nExponent = 3\nModulus = {'9' * 4500}\nOutput = 8"
    assert load(tmp_path, text)[0] == [(10**4500 - 1, 2, 3, 8)]


def test_the_summary_counts_what_was_skipped(ctexp, tmp_path):
    (tmp_path / "RSASP1.fax").write_text(RSASP1)
    run = ctexp("eval", "ladder", "--engines", "check", "--bits", "2", "--vectors", tmp_path)
    assert run.cells(bits=12)[0]["vectors"] == 1
    for text in (run.stdout, (run.out / "report.html").read_text()):
        assert "1 skipped: the operation is meant to fail" in text


def test_public_files_in_other_formats_are_read_whole(shared):
    files = load_vectors([shared / "more-vectors"]).files
    counts = [(file.vectors, sum(file.skipped.values())) for file in files]
    assert counts == [(3, 434), (47, 0), (40, 20), (101, 482)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("= 18", "= 19"), "line 12: the stated result is wrong"),
        (TEXT.replace("E = 01\n", ""), "line 2: this vector lacks E"),
        (TEXT.replace("7d", "7g"), "line 15: M is not a hex number"),
        ("Total = 1\n", "line 1: expected"),
        ("// note\n[]", "line 1: expected `key = value`"),
        ("Sum = 3\nA = 1\nB = 2\n", "every entry is skipped: Sum is not a modular power"),
        (OTHER_OPERATIONS.replace("M = b\n", ""), "line 13: this vector lacks M"),
        (RSADP.replace("k = 41", "k = 42"), "line 3: the stated result is wrong"),
        (RSADP.replace("k = 41", ""), "line 3: this vector lacks k"),
        (RSADP.replace("0ae6\nR", "0a\ne6\nR"), "line 8: expected a key of RSADP"),
        (RSADP.replace("COUNT = 1", ""), "n comes twice"),
        (ETHEREUM.replace("0018", "0019"), "call 1 whole: the stated result is wrong"),
        ('[{"Input": "0"}]', "0.Input"),
        ('[{"Input": "00"}]', "neither Expected nor ExpectedError"),
        (BOTAN.replace("= 24", "= 0x24"), "line 3: the stated result is wrong"),
        (BOTAN.replace("0x7D", "7D"), "line 5: Modulus must be 0x and hex"),
        (BOTAN.replace("Exponent = 10", ""), "line 3: this vector lacks Exponent"),
        (MBEDTLS.replace('"22"', '"23"'), "line 21: the stated result is wrong"),
        (MBEDTLS.replace('"18":0', '"18"'), "line 6: expected the arguments"),
        (MBEDTLS.replace('"7d":"18"', '"7g":"18"'), 'line 6: "7g" is not a quoted number'),
        (MBEDTLS + "Cut off", "line 22: no function:arguments"),
        (ACVP.replace('"41"', '"42"'), "tcId 1: the stated result is wrong"),
        (ACVP.replace('"0AE6"', '"0x"'), "tcId 1: message"),
        ("# nothing\n", "no test vectors"),
        ('{"testGroups": [{"tests": []}]}', "privateKey"),
        ('{"testGroups": [', "not a Wycheproof file"),
        (wycheproof({"sig": "41"}, privateExponent="0ac3"), "stated result is wrong"),
    ],
)
def test_a_malformed_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


@pytest.mark.slow
def test_all_public_vectors_pass(ctexp, shared):
    run = ctexp("eval", "--engines", "check", "--bits", "2", "--vectors", shared / "vectors")
    assert run.status == 0, run.stdout
    files = run.results["vectors"]
    inside = sum(file["vectors"] - len(file["outside_abi"]) for file in files)
    assert len(files) == 3
    assert sum(cell["vectors"] for cell in run.cells(impl="ladder")) == inside > 300
