from tests.layouts.datasets_on_disk import make, read


def test_a_named_column(tmp_path):
    make(tmp_path, *(f"{k}.jpg" for k in range(4)), train="image,label,Tree\n0,p,1\n1,q,1\n2,p,\n3,q,\n")
    groups = read(tmp_path, group_column="tree").train.groups
    assert groups[0] == groups[1]
    assert len(set(groups)) == 3
