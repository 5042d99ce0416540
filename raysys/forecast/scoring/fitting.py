"""The jobs from which a model is put together. They run side by side, as their needs allow."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.audit.audit import Auditor
from raysys.forecast.backtest.runs import BacktestRun
from raysys.forecast.data.field import Field
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import local_encoder
from raysys.forecast.jobs import Job
from raysys.forecast.library.ranking import write_ranking
from raysys.forecast.library.store import write_library
from raysys.forecast.models import method_named
from raysys.forecast.scoring import scale
from raysys.forecast.scoring.calibration import calibrate
from raysys.forecast.scoring.folds import FOLDS, HeldOut, fit_all, fit_fold, fit_older, newest
from raysys.forecast.screening.language import Language
from raysys.forecast.screening.screen import Screen
from raysys.forecast.topics.finding import named_topics
from raysys.workspace.checksums import has_damage
from raysys.workspace.folder import Folder, Tensors
from raysys.workspace.manifest import Manifest

_SUMMARY = "summary"


@dataclass(frozen=True)
class Fitting:
    corpus: Corpus
    settings: Settings
    embeddings: Manifest
    cache: Folder
    """A folder for this recipe alone."""

    def forecaster(self) -> Job:
        return self._fit("forecaster", fit_all)

    def older(self) -> Job:
        return self._fit("held-out fit", fit_older)

    def folds(self) -> list[Job]:
        return [self._fit(f"fold {fold}", partial(fit_fold, fold=fold)) for fold in range(FOLDS)]

    def noise(self) -> Job:
        return self._job("noise", self._noise, self.older(), *self.folds())

    def limits(self) -> Job:
        return self._job("limits", self._limits, self.older())

    def audit(self) -> Job:
        return self._job("audit", self._audit, self.older())

    def language(self) -> Job:
        return self._job("language", self._language)

    def topics(self) -> Job:
        return self._job("topics", self._topics)

    def calibration(self, runs: Sequence[BacktestRun]) -> Job:
        """Its runs are cached with the backtest's, so neither repeats a fit of the other."""
        needs = [run.job(self.corpus.workspace, self.settings) for run in runs]
        return self._job("calibration", partial(self._calibration, runs), *needs)

    def library(self) -> Job:
        """Its result lists the files that it wrote beside it. They are kept or lost together."""
        folder = self.cache / "library"
        return Job("search index", folder, "files.parquet", partial(self._library, folder))

    def discard_damaged_library(self) -> None:
        if has_damage(folder := self.library().cache):
            folder.remove()

    def _job(self, name: str, compute: Callable[..., Tensors], *needs: Job) -> Job:
        return Job(name, self.cache / "arrays", f"{name}.safetensors", compute, needs)

    def _fit(self, name: str, fit: Callable[..., Tensors]) -> Job:
        method = method_named(self.settings.fit.forecaster)
        compute = partial(fit, settings=self.settings)
        return Job(name, self.cache / "arrays", f"{name}.safetensors", compute, fits=method)

    def _noise(self, field: Field, older: Tensors, *folds: Tensors) -> Tensors:
        return {"noise": np.array(HeldOut.of(field, self.settings, older).noise(folds))}

    def _limits(self, field: Field, older: Tensors) -> Tensors:
        held_out, load = HeldOut.of(field, self.settings, older), local_encoder(self.embeddings)
        return scale.limits(held_out, load() if load else None, self.settings.fit.seed)

    def _audit(self, field: Field, older: Tensors) -> Tensors:
        """Altered texts need new vectors, so a corpus without a local encoder is not audited."""
        options, load = self.settings.fit, local_encoder(self.embeddings)
        if load is None or not options.audit_papers:
            return _with_summary({}, None)
        held_out, screen = HeldOut.of(field, self.settings, older), Screen.within(older)
        auditor = Auditor(held_out.history, held_out.papers, held_out.predict, screen, load())
        summary = auditor.audit(options.audit_papers, options.seed)
        return _with_summary({}, summary and summary.to_json())

    def _language(self, field: Field) -> Tensors:
        return Language.of(field.papers(newest(field, self.settings)).texts.to_pylist()).tensors()

    def _topics(self, field: Field) -> Tensors:
        centroids, topic, names = named_topics(field, self.settings.topics.count)
        return _with_summary({"centroids": centroids, "topic": topic}, names)

    def _calibration(self, runs: Sequence[BacktestRun], field: Field, *tables: pa.Table) -> Tensors:
        arrays, summary = calibrate(field, self.settings, dict(zip(runs, tables, strict=True)))
        return _with_summary(arrays, summary and summary.to_json())

    def _library(self, folder: Folder, field: Field) -> pa.Table:
        write_library(folder, self.corpus)
        write_ranking(folder, self.corpus, field.vectors)
        return pa.table({"name": list(folder.sizes())})


def arrays_and_summary(job: Job) -> tuple[Tensors, Any]:
    """The result of the audit, the topics or the calibration."""
    arrays = job.result()
    return arrays, json.loads(arrays.pop(_SUMMARY).tobytes())


def _with_summary(arrays: Tensors, summary: Any) -> Tensors:
    return arrays | {_SUMMARY: np.frombuffer(json.dumps(summary).encode(), np.uint8)}
