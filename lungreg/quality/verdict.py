"""good, check or failed, with the reasons."""

from dataclasses import dataclass

from lungreg.quality.evidence import Evidence

FAILED_SUPPORT = 0.13
WEAK_SUPPORT, WEAK_SUPPORT_REFINED = 0.21, 0.16  # keypoints are a second opinion only on a refined field
WEAK_REGION_SUPPORT = 0.14
LEAST_COVERED = 0.5
LEAST_REGION_IN_LUNG = 0.6
MOST_DISAGREEMENT_MM = 4.0
MOST_FOLDED = 0.01
BALANCE = (0.65, 1.5)


@dataclass(frozen=True)
class Verdict:
    verdict: str
    reasons: list[str]


def judge(evidence: Evidence, refined: bool) -> Verdict:
    """A part that one scan does not show is named, but is no fault of the registration."""
    explained = f"{max(0, evidence.support):.0%} of the keypoints find a partner beyond chance"
    if evidence.support < FAILED_SUPPORT:
        return Verdict("failed", [f"Only {explained}. Check that both scans show the same patient's lungs."])

    doubts, notes = [], []
    if evidence.support < (WEAK_SUPPORT_REFINED if refined else WEAK_SUPPORT):
        doubts.append(f"Only {explained}.")
    for name, region in evidence.regions.items():
        if region.covered < LEAST_COVERED:
            notes.append(f"Most of the {name} has no counterpart in the moving scan; the field is extrapolated there.")
        elif region.support < WEAK_REGION_SUPPORT:
            doubts.append(f"Few keypoints find a partner in the {name} ({max(0, region.support):.0%}).")
        if region.disagreement_mm > MOST_DISAGREEMENT_MM and region.covered >= LEAST_COVERED:
            doubts.append(f"The last two stages differ by {region.disagreement_mm:.1f} mm in the {name}.")
        if region.in_lung is not None and region.in_lung < LEAST_REGION_IN_LUNG:
            doubts.append(f"Only {region.in_lung:.0%} of the {name} lands in the moving lungs.")
    if evidence.folded > MOST_FOLDED:
        doubts.append(f"The field folded in {evidence.folded:.1%} of the lungs, and was smoothed there.")
    if evidence.volume_balance is not None and not BALANCE[0] < evidence.volume_balance < BALANCE[1]:
        doubts.append(f"The warped fixed lungs have {evidence.volume_balance:.0%} of the moving lungs' volume.")
    if doubts:
        return Verdict("check", doubts + notes)
    return Verdict("good", [f"{explained}, in every region that both scans show.", *notes])
