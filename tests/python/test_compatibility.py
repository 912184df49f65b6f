"""The public interface keeps all that tests/public.txt records, and the check tells breaks from additions."""

import shutil
import types

import public
import public_c
import public_command
import public_json
import public_python
import pytest


@pytest.mark.parametrize("part", public.PARTS)
def test_all_that_is_recorded_still_holds(part, tmp_path):
    recorded = public.read(part)
    assert len(recorded) > 100
    lost = public.lines(part, recorded - public.PARTS[part](tmp_path))
    assert not lost, "\n".join(["This breaks programs that rely on:", *lost])


def test_freezing_adds_and_never_drops(tmp_path):
    record, facts = tmp_path / "record", {("f", f"fact {number}") for number in range(40)}
    assert public.freeze({"c": {("f", "fact 0")}}, record, anew=True) == []
    assert public.freeze({"c": facts}, record) == []
    assert public.freeze({"c": facts - {("f", "fact 7")}}, record) == ["c f: fact 7"]
    assert public.read("c", record) == facts


def judge(before, after, lost):
    """`lost` is a word of what a break loses, or None for a change that is no break."""
    report = "\n".join(public.lines("", before - after))
    assert lost in report if lost else not report


@pytest.fixture(scope="module")
def c_facts(tmp_path_factory):
    return public_c.Headers(public_c.INCLUDE, tmp_path_factory.mktemp("c")).all_facts()


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("LAM_API void lam_job_cancel(lam_job *job);", "", "lam_job_cancel"),
        ("double value", "float value", "lam_step_set_number"),
        ("void *user, double fraction", "double fraction, void *user", "lam_job_on_progress"),
        ("lam_job_report(const lam_job", "lam_job_report(lam_job", "lam_job_report"),
        ("    LAM_ERR_IO,", "LAM_ERR_NEW, LAM_ERR_IO,", "LAM_ERR_ITEMS = 11"),
        ("    lam_dtype dtype;", "int64_t new_one; lam_dtype dtype;", "stride_bytes"),
        ("    lam_dtype dtype;", "lam_dtype dtype; int in_the_padding;", "4. size"),
        ("int64_t size[3];", "uint64_t size[3];", "size is int64_t [3]"),
        ("    void *stream;", "void *stream; int new_one;", "0 bytes of padding"),
        ("message[1024];", "message[1024]; int line;", "2 fields"),
        ("LAM_VERSION_MAJOR 1", "LAM_VERSION_MAJOR 2", "LAM_VERSION_MAJOR"),
        ("double value", "double number", None),
        (
            "LAM_API void lam_job_cancel(",
            "LAM_API void lam_job_pause(lam_job *);\nLAM_API void lam_job_cancel(",
            None,
        ),
        ("    LAM_STATUS_32_BITS", "LAM_ERR_NEW, LAM_STATUS_32_BITS", None),
        ("    void *stream;", "void *stream; int64_t new_one;", None),
        ("LAM_VERSION_MINOR ", "LAM_VERSION_MINOR 1 + ", None),
    ],
)
def test_changes_to_a_header(c_facts, tmp_path, old, new, lost):
    header = shutil.copytree(public_c.INCLUDE, tmp_path / "include") / "lamella/lamella.h"
    assert header.read_text().count(old) == 1
    header.write_text(header.read_text().replace(old, new))
    judge(c_facts, public_c.Headers(tmp_path / "include", tmp_path).all_facts(), lost)


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        ({"name": "bad-values"}, "--nan"),
        ({"default": "zero"}, "default error"),
        ({"choices": ["error", "zero"]}, "choice keep"),
        ({"kind": "flag"}, "choice"),
        (
            {"choices": ["mean", "error", "zero", "keep"], "variable": "LAMELLA_NAN", "help": "other words"},
            None,
        ),
    ],
)
def test_changes_to_an_option(change, lost):
    tables = public_command.describe("lam_describe_options")
    before = public_command.option_facts(tables)
    next(option for option in tables["job"] if option["name"] == "nan").update(change)
    judge(before, public_command.option_facts(tables), lost)


@pytest.mark.parametrize(
    ("after", "lost"),
    [
        ({"size": [1, 2], "steps": [{"name": "bin", "by": 2.0}]}, "step bin: factor float"),
        ({"size": "1,2", "steps": [{"name": "bin", "factor": 2.0}]}, "size [int]"),
        ({"size": [3], "more": None, "steps": [{"name": "bin", "factor": 4.0, "more": 1}]}, None),
    ],
)
def test_changes_to_a_report(after, lost):
    before = {"size": [1, 2], "steps": [{"name": "bin", "factor": 2.0}]}
    judge(public_json.key_facts("run", before), public_json.key_facts("run", after), lost)


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("blur", "smooth", "has blur"),
        ("data, out=None", "data, into=None", "argument 2 is out"),
        ("out=None, *", "*, out=None", "argument 2 is out"),
        ("width=2", "width=3", "width=2"),
        ("width=2", "width=2, mode", "needs (data)"),
        ("(ValueError)", "(Exception)", "is ValueError"),
        ("width=2", "mode=0, width=2", None),
        ("(ValueError)", "(ValueError, KeyError)", None),
    ],
)
def test_changes_to_a_package(old, new, lost):
    def facts(source):
        module = types.ModuleType("module")
        exec(source, vars(module))
        return public_python.facts_of("module", module)

    source = "__all__ = 'blur', 'Bad'\ndef blur(data, out=None, *, width=2): ...\nclass Bad(ValueError): ..."
    judge(facts(source), facts(source.replace(old, new)), lost)
