import json

import numpy as np
import pytest

from lungreg import LungregError
from lungreg.io.points import read_cloud, read_points, write_points
from lungreg.io.tables import write_table


def lines(points, template):
    return "".join(template.format(*point, n=n) + "\n" for n, point in enumerate(points.tolist(), 1))


FORMATS = {
    "plain.csv": ("lps", lambda p: "x,y,z\n" + lines(p, "{},{},{}")),
    "shuffled.csv": ("lps", lambda p: "ID, Z (mm), X (mm), Y (mm)\n" + lines(p, "{n}, {2}, {0}, {1}")),
    "german.csv": ("lps", lambda p: "\ufeffPunkte;;\r\n;;\r\nX;Y;Z\r\n" + lines(p, "{};{};{}\r").replace(".", ",")),
    "quoted.csv": ("lps", lambda p: '"x","y","z"\n' + lines(p, '"{}","{}","{}"').replace(".", ",")),
    "tabs.tsv": ("lps", lambda p: "Case 3, 2024\n\nx\ty\tz\n" + lines(p, "{}\t{}\t{}\n")),
    "numpy.txt": ("lps", lambda p: "# x y z\n" + lines(p, "{:.6e} {:.6e} {:.6e}")),
    "hashed.csv": ("lps", lambda p: "id,x,y,z\n" + lines(p, "#{n},{},{},{}")),
    "half.csv": ("lps", lambda p: "moving_x,moving_y,moving_z\n" + lines(p, "{},{},{}")),
    "bare.csv": (None, lambda p: lines(p, "{},{},{}")),
    "numbered.csv": (None, lambda p: lines(p, "{n},{},{},{}")),
    "case_001_exp.csv": ("voxel", lambda p: lines(p, "{},{},{}")),
    "NLST_0101_0000.csv": ("voxel", lambda p: lines(p, "{},{},{}")),
    "copd1_300_iBH_xyz_r1.txt": ("voxel1", lambda p: lines(p, "{}\t{}\t{}\t")),
    "Case8_300_T50_xyz.txt": ("voxel1", lambda p: lines(p, "  {}   {}   {}")),
    "elastix.txt": ("lps", lambda p: f"point\n{len(p)}\n" + lines(p, "{} {} {}")),
    "index.txt": ("voxel", lambda p: f"index\n{len(p)}\n" + lines(p, "{} {} {}")),
    "00.pts": ("lps", lambda p: "# POPI\n" + lines(p, "{} {} {}")),
    "f.fcsv": ("ras", lambda p: "# CoordinateSystem = 0\n# columns = id,x,y,z\n" + lines(p, "F{n},{},{},{},0,0,0,1")),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("count", [1, 2, 30])
def test_every_format_round_trips(tmp_path, name, count):
    points, (coords, write) = np.random.default_rng(count).uniform(-300, 300, (count, 3)).round(3), FORMATS[name]
    (tmp_path / name).write_bytes(write(points).encode())
    file = read_points(tmp_path / name, 3, "")
    assert file.coords == coords
    np.testing.assert_allclose(file.values, points)


@pytest.mark.parametrize("name", ["a.csv", "a.mrk.json"])
def test_what_we_write_round_trips(tmp_path, name):
    points = np.random.default_rng(0).uniform(-300, 300, (2, 3)).round(3)
    write_points(tmp_path / name, points, ("apex, left", "base"))
    file = read_points(tmp_path / name, 3, "")
    assert (file.coords, file.labels) == ("lps", ("apex, left", "base"))
    np.testing.assert_allclose(file.values, points)


def test_markups_in_ras_with_an_unplaced_point(tmp_path):
    points = [{"position": [1, 2, 3]}, {"position": "", "positionStatus": "undefined"}]
    (tmp_path / "a.mrk.json").write_text(
        json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": points}]})
    )
    assert read_points(tmp_path / "a.mrk.json", 3, "").values.tolist() == [[-1, -2, 3]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no points"),
        ("x,y,z\n1,2,3\n4,five,6\n", "line 3: 'five'"),
        ("x,y,z\n1,2,nan\n", "line 2: 'nan'"),
        ("x,y,z\n1,2,3\n#DIV/0!,5,6\n", "line 3: '#DIV/0!'"),
        ("x,y,z\n1,2\n", "line 2: an empty cell"),
        ("1,oops,3\n4,5,6\n", "line 1: 'oops'"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2 has more cells"),
        ("x,y,x,z\n1,2,3,4\n", "doubled"),
        ("pz,py,px\n1,2,3\n", "unknown way"),
        ("1,2,3\n4,5\n6,7,8\n", "line 2 has 2 cells"),
        ("point\n3\n1 2 3\n", "second line"),
        ("x,y,z\n1e300,2,3\n", "beyond"),
        ('{"markups": 3}', "Slicer"),
    ],
)
def test_unclear_files_are_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(LungregError, match=cause):
        read_points(tmp_path / "a.csv", 3, "")


def test_mutated_files_never_crash(tmp_path):
    rng, points, outcomes = np.random.default_rng(0), np.arange(12.0).reshape(4, 3), set()
    for name, (_, write) in FORMATS.items():
        for _ in range(60):
            text = list(write(points))
            for place in rng.integers(len(text), size=3):
                text[place] = rng.choice(["", "\n", ",", ";", '"', "#", "-", "e", " ", "\t", "{", "9e999", "\r"])
            (tmp_path / name).write_bytes("".join(text).encode())
            try:
                outcomes.add(bool(np.isfinite(read_points(tmp_path / name, 3, "").values).all()))
            except LungregError:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(("scale", "count", "cause"), [(50, 10, "only 10"), (0.2, 99, "flat"), (3000, 99, "limit")])
def test_useless_clouds_are_refused(tmp_path, scale, count, cause):
    write_points(tmp_path / "a.csv", np.random.default_rng(0).normal(0, scale, (count, 3)))
    with pytest.raises(LungregError, match=cause):
        read_cloud(tmp_path / "a.csv")


def test_text_cells_cannot_become_formulas(tmp_path):
    write_table(tmp_path / "a.csv", "abc", [["=1+1", "@x", -1.5]])
    assert (tmp_path / "a.csv").read_text() == "a,b,c\n'=1+1,'@x,-1.500\n"
