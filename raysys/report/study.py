"""Which figures a stored sweep and study have."""

from collections import defaultdict

from raysys.report import study_plots
from raysys.report.plots import calibration_plot
from raysys.study import views
from raysys.study.drafts import WHOLE
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace


def figures(workspace: Workspace, sweep: Manifest | None, study: Manifest | None) -> dict[str, str]:
    """Empty for any that they lack."""
    plots: dict[str, str] = defaultdict(str)
    if sweep and len(sweep.summary["simplex"]) > 1:
        plots["ternary"] = study_plots.ternary_plot(sweep.summary["simplex"])
    found = study.summary["experiments"] if study else {}
    if "drafts" in found and (judged := found["drafts"]["forms"][WHOLE]["calibration"]):
        plots["chance"] = calibration_plot(judged["bins"], "chance-plot")
    if study and "views" in found:
        points = workspace.folder(study).read_table(views.FILE).to_pandas()
        plots["spines"] = study_plots.spines_plot(points)
        plots["top_five"] = study_plots.top_five_plot(points)
    if signals := found.get("signals"):
        plots["signals"] = study_plots.signals_plot(signals["distributions"])
        if signals["ratings"]:
            plots["ratings"] = study_plots.ratings_plot(signals["ratings"])
    return plots
