"""Choosing the forward filter for a model: HMM, counted or general semi-Markov."""

from movezoo.inference.filters.cells import Cutoffs
from movezoo.inference.filters.counted import CountedFilter
from movezoo.inference.filters.hmm import HMMFilter
from movezoo.inference.filters.interface import Filter
from movezoo.inference.filters.semi_markov import SemiMarkovFilter
from movezoo.inference.sum_out import Hidden
from movezoo.models.parts.chains.counted import CountedChain
from movezoo.models.parts.chains.markov import Memoryless


def filter_for(hidden: Hidden, cutoffs: Cutoffs) -> Filter:
    """The fastest forward filter that applies to this chain and these emissions."""
    if isinstance(hidden.chain, Memoryless) and not hidden.recursive:
        return HMMFilter(hidden)
    if isinstance(hidden.chain, CountedChain) and not hidden.recursive:
        return CountedFilter(hidden, cutoffs)
    return SemiMarkovFilter(hidden, cutoffs)
