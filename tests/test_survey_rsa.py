"""The survey's table of whole RSA operations: how sites are grouped, and what a row may say."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from audit_programs import compiled, in_main

from ctexp.harness.files import ROOT
from ctexp.harness.findings import Finding, Frame
from ctexp.scripts.survey.rows import Survey
from ctexp.scripts.survey.rsa.building import build
from ctexp.scripts.survey.rsa.page import section
from ctexp.scripts.survey.rsa.rows import RsaRow, RsaSurvey, examine, row_of
from ctexp.scripts.survey.rsa.stages import classify, label, rules_of
from ctexp.scripts.survey.rsa.subjects import OPERATIONS, RSA_SUBJECTS, RsaSubject

SUBJECTS = {each.name: each for each in RSA_SUBJECTS}


def site(stack):
    """Takes the functions' names, innermost first."""
    frames = [Frame(function=name, offset=1) for name in stack.split()]
    return Finding(kind="branch", function=frames[0].function, offset=1, stack=frames)


def shown(*rows):
    return "\n".join(section(RsaSurvey(date="today", cpu="a CPU", rows=list(rows))))


def test_a_site_is_harmless_only_if_it_is_from_every_caller():
    blinded = site("bn_correct_top BN_mod_mul_montgomery")
    on_a_prime = site("bn_correct_top BN_MONT_CTX_set rsa_ossl_mod_exp")
    rules = rules_of(SUBJECTS["openssl"])
    alone, both = (classify(each, rules, "oaep") for each in ([blinded], [blinded, on_a_prime]))
    assert (alone.sites, alone.harmless, both.sites, both.harmless) == (1, 1, 1, 0)
    assert [(group.stage, group.touches, group.sites) for group in both.groups] == [
        ("Montgomery set-up", "the key", 1),
        ("blinding", "blinded values", 1),
    ]


@pytest.mark.parametrize(
    "stack",
    [
        "bn_mul_mont BN_mod_exp_mont_consttime rsa_ossl_mod_exp rsa_ossl_private_decrypt",
        "bn_correct_top BN_mod_mul BN_BLINDING_invert_ex rsa_ossl_private_decrypt",
        "RSA_padding_check_PKCS1_type_2 rsa_ossl_private_decrypt",
    ],
)
def test_a_new_leak_is_unclassified_and_not_harmless(stack):
    found = classify([site(stack)], rules_of(SUBJECTS["openssl"]), "pkcs1")
    assert (found.harmless, [group.stage for group in found.groups]) == (0, ["unclassified"])


def test_a_label_follows_the_operation_and_the_version():
    to_bytes, rules = site("sp_to_unsigned_bin_len"), rules_of(SUBJECTS["wolfssl"])
    assert label(to_bytes, rules, "oaep")[1] == "the plaintext"
    assert label(to_bytes, rules, "sign")[1] == "public values"
    product = site("mbedtls_mpi_mul_mpi mbedtls_rsa_private")
    old, new = (label(product, rules_of(SUBJECTS[it]), "oaep") for it in ("mbedtls", "mbedtls-3"))
    assert (old[1], new[1]) == ("the key or the plaintext", "the key")


@pytest.mark.parametrize(
    ("text", "state", "says"),
    [
        (in_main("sink = key[0];"), "audited", "| proved |"),
        (in_main("if (key[0] & 1) sink = 1;"), "audited", "| 1 site (1) |"),
        ("int main(void) { return 0; }", "incomplete", "| not examined. "),
        (in_main("return 77;"), "not offered", "| not offered |"),
        (in_main("return 1;"), "wrong result", "| wrong result"),
    ],
)
def test_only_a_complete_audit_without_sites_reads_proved(tmp_path, text, state, says):
    outcome = examine(compiled(tmp_path, text), SUBJECTS["bearssl"], "sign", None)
    assert outcome.state == state
    assert says in shown(RsaRow(name="it", title="It", outcomes=dict.fromkeys(OPERATIONS, outcome)))


def test_an_absent_library_keeps_its_row_and_text_stays_text(tmp_path):
    subject = RsaSubject("it", "It | <b>", "bearssl.c", ("no-such-library",))
    text = shown(row_of(subject, build(subject), tmp_path))
    assert r"It \| \<b\>" in text
    assert "not examined. " in text
    assert "no-such-library" in text


@pytest.mark.slow
@pytest.mark.skipif(not Path("/usr/include/bearssl").exists(), reason="BearSSL is missing")
def test_renewing_the_second_table_keeps_the_first(tmp_path):
    out = tmp_path / "results" / "survey"
    command = [sys.executable, "-m", "ctexp.scripts.survey", "bearssl", "--table", "rsa"]
    out.mkdir(parents=True)
    committed = Path(shutil.copy(ROOT / "results" / "libraries.json", out))
    first = Survey.model_validate_json(committed.read_bytes()).rows
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    renewed = Survey.model_validate_json(committed.read_bytes())
    assert renewed.rows == first
    (row,) = renewed.rsa.rows
    stages = {name: [it.stage for it in each.groups] for name, each in row.outcomes.items()}
    imported = ["key import and checks"]
    assert stages == {"pkcs1": imported, "oaep": [*imported, "padding"], "sign": imported}
    stored = json.loads((out / "rsa" / "bearssl-oaep" / "results.json").read_text())
    assert stored["cells"][0]["audit"]["complete"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("subject", RSA_SUBJECTS, ids=SUBJECTS)
def test_each_library_is_followed_to_the_end_and_its_rules_know_every_site(subject):
    if isinstance(built := build(subject), str):
        pytest.skip(built)
    outcome = examine(built.program, subject, "pkcs1", None)
    assert outcome.state == "audited", outcome.reason
    assert "unclassified" not in {group.stage for group in outcome.groups}
