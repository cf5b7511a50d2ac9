from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@cases("""
    m.sort(), m.sort(0, True), i.sort(dim=0, descending=True, stable=True), (v / 0).sort(), s.sort(), e.sort()
    m.argsort(), u.argsort(dim=0, descending=True), torch.sort(v).indices, b.sort(stable=True)
    m.topk(2), m.topk(1, 0, False), v.topk(0), torch.topk(x, k=3).values
    i.unique(), torch.unique(i, return_counts=True), i.unique(return_inverse=True)
    b.unique(dim=1), s.unique()
    b.unique(return_inverse=True, return_counts=True, dim=0), e.unique()
    k.bincount(), torch.bincount(k, minlength=6), k.bincount(v), k.bincount(d), u[0].bincount()
    torch.searchsorted(v.sort()[0], m), torch.searchsorted(k.sort()[0], 2, right=True)
    torch.searchsorted(m.sort()[0], m, side="right"), torch.bucketize(m, torch.tensor([-1, 0, 1]))
    torch.isin(i, k), torch.isin(i, 5, invert=True)
""")
def test_sorting_and_counting_work_as_in_torch(code):
    assert_same(code)


@cases("""
    v.topk(5)
    v.sort(1)
    v.bincount()
    j.bincount()
    i.abs().bincount()
    torch.bucketize(v, m)
    torch.searchsorted(m, v)
    torch.searchsorted(v, v, right=True, side="left")
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)
