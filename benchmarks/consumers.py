"""Do other tools reproduce warped.nii.gz from our files? Needs antspyx, itk-elastix and plastimatch, not lungreg.

usage: python benchmarks/consumers.py RESULT_DIR TRANSFORMIX_FILE
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import ants
import itk
import numpy as np
import SimpleITK as sitk


def main(result: Path, parameters: str, out: Path) -> None:
    records = json.loads((result / "report.json").read_text())["inputs"]
    fixed, moving, field = records["fixed"]["path"], records["moving"]["path"], str(result / "field.nii.gz")

    transform = sitk.DisplacementFieldTransform(sitk.ReadImage(field, sitk.sitkVectorFloat64))
    warped = sitk.Resample(sitk.ReadImage(moving), sitk.ReadImage(fixed), transform, sitk.sitkLinear, -1000)
    sitk.WriteImage(warped, str(out / "SimpleITK.nii"))
    warped = ants.apply_transforms(ants.image_read(fixed), ants.image_read(moving), [field], defaultvalue=-1000)
    ants.image_write(warped, str(out / "antspyx.nii"))
    settings = itk.ParameterObject.New()
    settings.ReadParameterFile(parameters)
    itk.imwrite(itk.transformix_filter(itk.imread(moving, itk.F), settings), str(out / "itk-elastix.nii"))
    command = ["plastimatch", "warp", "--input", moving, "--xf", field, "--fixed", fixed, "--default-value", "-1000"]
    subprocess.run([*command, "--output-img", out / "plastimatch.nii"], check=True, capture_output=True)

    ours, lungs = (
        sitk.GetArrayFromImage(sitk.ReadImage(result / f"{name}.nii.gz")) for name in ("warped", "fixed_mask")
    )
    for path in sorted(out.iterdir()):
        gaps = np.abs(sitk.GetArrayFromImage(sitk.ReadImage(path)).astype(float) - ours)
        print(f"{path.stem:12} lungs: within {gaps[lungs > 0].max():.2f} HU; all: {(gaps <= 1).mean():.2%} within 1 HU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), sys.argv[2], Path(scratch))
