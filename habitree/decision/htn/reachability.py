"""Which landmarks a call may achieve. A search prunes the calls after which a landmark would be out of reach."""

from collections import defaultdict
from collections.abc import Iterable

from habitree.decision.htn.stages import Stage
from habitree.decision.htn.static_analysis import WILDCARD, StaticAnalysis
from habitree.decision.search.state_encoding import StateEncoding
from habitree.domains.logic.state import Atom


class AchievableLandmarks(dict[Atom, int]):
    """Maps a call, whose variables match any object, to the mask of the `landmarks` that it may add."""

    def __init__(self, analysis: StaticAnalysis, encoding: StateEncoding, landmarks: Iterable[Atom]) -> None:
        self._analysis = analysis
        self._masks_by_name: defaultdict[str, int] = defaultdict(int)
        self._masks_by_term: defaultdict[tuple[str, int], dict[str | frozenset[str], int]] = defaultdict(dict)
        self._masks_by_stage: dict[Stage | None, int] = {None: 0}
        for fact in landmarks:
            self._masks_by_name[fact[0]] |= encoding[fact]
            for term_index, term in enumerate(fact[1:]):
                masks = self._masks_by_term[fact[0], term_index]
                masks[term] = masks.get(term, 0) | encoding[fact]

    def __missing__(self, call: Atom) -> int:
        achievable, may_contain = 0, self._analysis.may_contain
        for name, name_mask in self._masks_by_name.items():
            for arguments in self._analysis.get_possible_effects(True, name).get(call[0], ()):
                mask = name_mask
                for term_index, argument in enumerate(arguments):
                    masks = self._masks_by_term[name, term_index]
                    if not isinstance(argument, int):
                        if argument not in masks:
                            terms = (term for term in masks if isinstance(term, str))
                            masks[argument] = sum(masks[term] for term in terms if may_contain(argument, term))
                        mask &= masks[argument]
                    elif not call[argument].startswith(WILDCARD):
                        mask &= masks.get(call[argument], 0)
                achievable |= mask
        self[call] = achievable
        return achievable

    def get_method_mask(self, stage: Stage | None) -> int:
        """Return the mask of the landmarks that `stage` and the later stages of its method may add."""
        masks, unknown_stages = self._masks_by_stage, []
        while stage not in masks and stage is not None:
            unknown_stages.append(stage)
            stage = stage.next
        mask = masks[stage]
        for earlier in reversed(unknown_stages):
            mask = masks[earlier] = mask | (self[earlier.pattern] if earlier.pattern else 0)
        return mask
