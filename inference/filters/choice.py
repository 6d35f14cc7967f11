"""Choosing the forward filter for a model: HMM, counted or general semi-Markov."""

from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.counted import CountedFilter
from movezoo.inference.filters.hmm import HistoryFilter, HMMFilter
from movezoo.inference.filters.interface import Filter
from movezoo.inference.filters.semi_markov import SemiMarkovFilter
from movezoo.inference.hidden import Hidden
from movezoo.models.parts.chains.counted import CountedChain
from movezoo.models.parts.chains.markov import Memoryless


def is_plain(hidden: Hidden) -> bool:
    """Whether neither the chain nor the emissions remember, as in a hidden Markov model."""
    return isinstance(hidden.chain, Memoryless) and not hidden.recursive


def filter_for(hidden: Hidden, cutoffs: Cutoffs, lanes: int = 1) -> Filter:
    """The fastest forward filter that applies to this chain and these emissions.

    `lanes` says that the rows divide into so many equal parts, of which each opens a burst.
    """
    if hidden.state_lags:
        return HistoryFilter(hidden, lanes)
    if is_plain(hidden := hidden.by_mode()):
        return HMMFilter(hidden, lanes)
    if isinstance(hidden.chain, CountedChain) and not hidden.recursive:
        return CountedFilter(hidden, cutoffs, lanes)
    return SemiMarkovFilter(hidden, cutoffs, lanes)
