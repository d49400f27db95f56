import json

import pytest

from lungreg import LungregError
from lungreg.io.pairs import find_pairs, landmarks_of


def touch(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(128) + b"DICM" if name.endswith("dcm") else b"")


def found(folder):
    return [[path.relative_to(folder).as_posix() for path in (p.fixed, p.moving)] for p in find_pairs(folder)]


@pytest.mark.parametrize(
    ("pair", "others"),
    [
        ("a/Fixed.nii.gz a/MOVING.NII", "a/fixed_mask.nii.gz a/moving_mask.nii.gz a/landmarks.csv a/dose.nii"),
        ("a/fixed.csv a/moving.csv", "a/matches.csv notes.csv"),
        (
            "imagesTr/NLST_0101_0000.nii.gz imagesTr/NLST_0101_0001.nii.gz",
            "masksTr/NLST_0101_0000.nii.gz masksTr/NLST_0101_0001.nii.gz keypointsTr/NLST_0101_0000.csv",
        ),
        (
            "scans/case_001_exp.nii.gz scans/case_001_insp.nii.gz",
            "lungMasks/case_001_exp.nii.gz lungMasks/case_001_insp.nii.gz",
        ),
        ("imagesTr/case_001_1.nii.gz imagesTr/case_001_2.nii.gz", "labelsTr/case_001_1.nii.gz"),
        ("C1/Images/case1_T00_s.img C1/Images/case1_T50_s.img", "C1/Images/case1_T10_s.img"),
        ("copd1/copd1_iBHCT.img copd1/copd1_eBHCT.img", "copd1/copd1_300_iBH_xyz_r1.txt"),
        ("scans/01_Fixed.mhd scans/01_Moving.mhd", "scans/01_Fixed.raw"),
        (
            "a/fixed.nii a/moving.nii",
            "a/registration/report.json a/registration/field.nii.gz a/registration/warped.nii.gz",
        ),
    ],
)
def test_known_layouts(tmp_path, pair, others):
    touch(tmp_path, f"{pair} {others}")
    assert found(tmp_path) == [pair.split()]


def test_dicom_folders(tmp_path):
    touch(tmp_path, "a/inhale/1.dcm a/exhale/1.dcm")
    assert found(tmp_path) == [["a/exhale", "a/inhale"]]


@pytest.mark.parametrize("names", ["a/one.nii a/two.nii", "a/fixed.nii", "a/fixed.nii a/fixed.mha a/moving.nii"])
def test_unclear_pairing_names_the_files(tmp_path, names):
    touch(tmp_path, f"{names} b/fixed.nii b/moving.nii")
    with pytest.raises(LungregError, match=names.split()[0][2:]):
        find_pairs(tmp_path)


def test_manifests_come_before_names(tmp_path):
    touch(tmp_path, "imagesTr/T_0001_0000.nii imagesTr/T_0001_0001.nii")
    entry = {"fixed": "./imagesTr/T_0001_0001.nii", "moving": "./imagesTr/T_0001_0000.nii"}
    (tmp_path / "T_dataset.json").write_text(json.dumps({"training_paired_images": [entry]}))
    assert found(tmp_path) == [["imagesTr/T_0001_0001.nii", "imagesTr/T_0001_0000.nii"]]


def test_a_table_gives_safe_unique_names_and_groups_patients(tmp_path):
    (tmp_path / "pairs.csv").write_text(
        "My study\n\nMoving;Fixed;Name\nb.nii;a.nii;../x\nc.nii;a.nii;X\ne.nii;d.nii;\n"
    )
    pairs = find_pairs(tmp_path)
    assert [pair.name for pair in pairs] == ["x", "X-2", "d"]
    assert pairs[0].patient == pairs[1].patient != pairs[2].patient


def test_landmarks_are_found_beside_dirlab_scans(tmp_path):
    touch(tmp_path, "copd1_iBHCT.img copd1_eBHCT.img copd1_300_iBH_xyz_r1.txt copd1_300_eBH_xyz_r1.txt")
    names = [path.name for path in landmarks_of(find_pairs(tmp_path)[0])]
    assert names == ["copd1_300_iBH_xyz_r1.txt", "copd1_300_eBH_xyz_r1.txt"]
