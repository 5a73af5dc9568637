"""Where the Python names of earlier releases are now. All paths are below `ctexp`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Old(NamedTuple):
    """A module that was released."""

    home: str | None  # the module that has its names, unless `elsewhere` lists them
    # By module, the names that are there now; `old=new` for one that was renamed.
    elsewhere: Mapping[str, str] = MappingProxyType({})


_KEPT = "old_shapes"  # what has no successor of the same shape

# A module whose home is its own path still exists, and has lost only the names that are listed.
MODULES = {
    "harness.bench": Old(
        "harness.bench",
        {
            "harness.bench.engine": "RUNS PAPER_WARM_UP PAPER_CALLS Effort bench race",
            "harness.bench.floors": "PERCENTILE floors with_interval speedup",
            "harness.bench.stopwatch": "DRIVER Workload MODEXP Stopwatch",
        },
    ),
    "harness.build": Old("harness.build", {"": "LIBRARY"}),
    "harness.check": Old("harness.check", {"harness.check.engine": "DRIVER check"}),
    "harness.counters": Old("harness.bench.counters"),
    "harness.manifest": Old(
        "harness.manifest", {"": "BUILT_IN", "scripts.running.catalogue": "built_in resolve"}
    ),
    "harness.results": Old(
        "harness.results",
        {
            "harness.bench.block": "Counters Speedup",
            "leakage.dudect.block": "Comparison Histogram Look Role",
            "leakage.ops.block": "OperationModel",
        },
    ),
    "leakage.dudect.judge": Old("leakage.dudect.judge", {_KEPT: "cell_details"}),
    "leakage.dudect.tables": Old("leakage.dudect.recordings"),
    "leakage.emulator.counting": Old("leakage.emulator.instruction_counts"),
    "leakage.emulator.machine": Old("leakage.emulator.bochs"),
    "leakage.emulator.survey": Old("leakage.emulator.comparison"),
    "leakage.ops.counting": Old("leakage.ops.multiplications"),
    "leakage.ops.survey": Old("leakage.ops.evidence"),
    "leakage.trace.survey": Old("leakage.trace.differences"),
    "leakage.valgrind": Old("leakage.valgrind", {"leakage.cpu_queries": "dispatches_at_run_time"}),
    "scripts.cli": Old(
        "scripts.commands.main",
        {
            "scripts.commands.options": "Impl Compilers Levels Out ToleranceText LATEST",
            "scripts.commands.evaluate": "evaluate reproduce_paper",
            "scripts.commands.implementations": "build_one list_built_in profile_one"
            " new_implementation",
            "scripts.commands.stored_runs": "report_again adopt_baseline",
            "scripts.commands.timing": "analyze_file replay_recordings",
            "scripts.commands.diagnostics": "diagnose run_planted_controls",
        },
    ),
    "scripts.console": Old(
        "scripts.reporting.console", {"scripts.running.progress": "ProgressBar"}
    ),
    "scripts.controls": Old("scripts.running.controls", {_KEPT: "ENGINES=CONTROL_ENGINES"}),
    "scripts.doctor": Old("scripts.setup.doctor"),
    "scripts.evaluation": Old(
        "scripts.running.evaluation",
        {
            "leakage.valgrind": "under_valgrind",
            "scripts.running.catalogue": "REFERENCE",
            "scripts.running.progress": "Progress",
            _KEPT: "Engine=EngineFunction",
        },
    ),
    "scripts.gate": Old(
        "scripts.gating.gate", {"scripts.gating.baseline": "slimmed", _KEPT: "DETERMINISTIC"}
    ),
    "scripts.hotspots": Old("scripts.running.hotspots"),
    "scripts.journal": Old("scripts.running.journal"),
    "scripts.merge": Old("scripts.running.merge"),
    "scripts.output": Old("scripts.running.output"),
    "scripts.papers.tables": Old("scripts.papers.stored"),
    "scripts.profiles": Old(None, {_KEPT: "Profile PROFILES OVERVIEWS"}),
    "scripts.replay": Old("scripts.running.replay"),
    "scripts.report": Old(None),
    "scripts.report.ci_formats": Old("scripts.reporting.ci_formats"),
    "scripts.report.drawing": Old("harness.display.drawing"),
    "scripts.report.ops_figures": Old(
        "leakage.ops.figures",
        {"leakage.ops.sections": "PROPERTIES MODEL modelled outcome endings"},
    ),
    "scripts.report.overview_figures": Old(
        "scripts.reporting.verdict_figure", {"harness.bench.figures": "speed_by_size"}
    ),
    "scripts.report.pages": Old("scripts.reporting.pages"),
    "scripts.report.summary": Old(
        "scripts.reporting.summary",
        {
            "harness.display.states": "State MEANINGS state_of severity Outcome",
            "harness.display.ranking": "Column compiler_of Site Row",
            "leakage.dudect.sections": "describe_cost",
            "leakage.trace.sections": "describe_total",
            _KEPT: "Summary",
        },
    ),
    "scripts.report.terminal": Old(
        "scripts.reporting.terminal",
        {
            "scripts.reporting.console": "STYLES",
            "scripts.reporting.listings": "show_analysis show_implementations show_hotspots",
            _KEPT: "new_table",
        },
    ),
    "scripts.report.timing_figures": Old("leakage.dudect.figures"),
    "scripts.report.trace_figures": Old(
        "leakage.trace.figures", {"scripts.reporting.finding_figures": "table_offsets line_offsets"}
    ),
    "scripts.request": Old("scripts.running.request", {_KEPT: "DEFAULT_ENGINES ENGINES Request"}),
    "scripts.run": Old("scripts.running.run"),
    "scripts.status": Old("scripts.gating.status"),
}
