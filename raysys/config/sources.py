"""Settings of where papers and their impact signals come from."""

from typing import Literal

from pydantic import Field, field_validator

from raysys.config.llms import plain_address
from raysys.config.section import Period, Section

Dataset = Literal["papers", "abstracts", "citations", "s2orc_v2", "s2orc"]
ServiceName = Literal["s2", "openalex", "github", "altmetric"]


class Selection(Section):
    """Which of the sources' papers are kept."""

    since: Period | None = None
    """The first year, month or day of publication."""
    until: Period | None = None
    """The last year, month or day of publication."""
    fields: tuple[str, ...] = ()
    """Keep papers that have one of these as a field of study or, in a file, as their venue."""
    open_access: bool = False
    """Keep only papers that are known to be open access."""
    limit: int | None = Field(None, ge=1, le=100_000_000)
    """The most papers to keep, chosen without regard to citations."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Another seed chooses other papers."""

    def over(self, other: "Selection") -> "Selection":
        """This one, with what it leaves at its default taken from `other`."""
        return other.model_copy(update=self.model_dump(exclude_defaults=True))


class ShardSettings(Section):
    """Semantic Scholar's bulk data, which comes in files called shards."""

    funnel: Selection = Selection()
    """The selection for a corpus with bulk shards among its sources. `select` overrides it."""
    datasets: tuple[Dataset, ...] = ("papers", "abstracts")
    """What `s2-datasets` downloads."""
    folder: str | None = None
    """Where `s2-datasets` keeps its downloads. Unset: the workspace."""


class Service(Section):
    url: str
    """The address of the service's API."""
    requests_per_second: float | None = Field(None, gt=0)
    """The most requests that are sent in a second. Unset: 5 with a key, and 1 without."""

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str) -> str:
        return plain_address(url)


class ServiceSettings(Section):
    """The public services that papers and counts are fetched from."""

    openalex: Service = Service(url="https://api.openalex.org")
    """How OpenAlex is reached."""
    s2: Service = Service(url="https://api.semanticscholar.org", requests_per_second=0.9)
    """How Semantic Scholar is reached."""
    arxiv: Service = Service(url="https://export.arxiv.org", requests_per_second=0.3)
    """How arXiv is reached."""
    github: Service = Service(url="https://api.github.com", requests_per_second=1.3)
    """How GitHub is reached."""
    altmetric: Service = Service(url="https://api.altmetric.com", requests_per_second=1)
    """How Altmetric is reached."""
    limit: int = Field(95_000, ge=1)
    """A query takes every match up to this many, unless `select.limit` is set."""
    prepaid: bool = False
    """Let a query without `select.limit` go past OpenAlex's free allowance, on prepaid money."""
    refresh: bool = False
    """Fetch again what was fetched before today."""
    retries: int = Field(7, ge=0, le=100)
    """Retries of one request, after a rate limit, a server error or a time-out."""
    backoff_seconds: float = Field(2, ge=0)
    """The pause before the first retry. It doubles each time."""
    longest_wait_seconds: float = Field(300, ge=0)
    """If a service asks for a longer pause, the command stops and says when to run it again."""
    timeout_seconds: float = Field(120, gt=0)
    """The longest wait for a service to answer."""


class SignalSettings(Section):
    """What `signals` looks up for each paper."""

    services: tuple[ServiceName, ...] = ()
    """The services to ask. Unset: all, but GitHub and Altmetric only if their keys are set."""
    counts_from: Literal["s2", "openalex", "corpus"] | None = None
    """Whose citation counts to use. Unset: the database that the corpus's are from, else `s2`."""
