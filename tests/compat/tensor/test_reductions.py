from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@cases("""
    x.sum(), x.sum(1), x.sum((0, -1), keepdim=True)
    x.sum(axis=1, keepdims=True), x.sum([]), torch.sum(x, dim=0)
    u.sum(), b.sum(0), j.sum(), h.sum()
    s.sum(0), e.sum(0), u.sum(dtype=torch.float32), v.sum(dtype=torch.int32)
    x.mean(), x.mean([1, 2]), x.mean(0, True), e.mean(), u.mean(dtype=torch.float32), s.mean(-1)
    torch.full((100000, 2), 0.1).mean(0), x.permute(2, 1, 0).sum(0)
    x.std(), x.std(1), x.std((1, 2), False), x.std(False), x.std(dim=0, keepdim=True), s.std()
    x.var(), x.var(0, correction=0), x.var(unbiased=False), torch.std_mean(x, 1), torch.var_mean(x)
    v.prod(), i.prod(1), u.prod(0, True), m.cumsum(1), b.cumsum(0), i.cumprod(-1), s.cumsum(0), v.cumsum_(0)
    x.max(), x.min(), x.max(1), x.min(-1, keepdim=True), torch.max(m, v)
    m.min(v), b.max(), s.max(0), e.max(1)
    i.max(0).values, i.max(dim=0).indices, i.min(axis=1).indices, (v / 0).max(), (v / 0).max(0), b.max(1)
    x.amax(), x.amax((0, 2)), x.amin(1, True), x.aminmax(), x.aminmax(dim=1).max
    x.argmax(), i.argmax(0), i.argmin(1, keepdim=True), s.argmax(), x.argmax(keepdim=True)
    b.all(), b.any(), b.all(0), b.any(1, True), u.any(), v.all(), e.all(), b.any((0, 1))
    v.median(), m.median(1), m.median(0, True), i.median(), (v / 0).median(), e.median()
    m.quantile(0.3), m.quantile(torch.tensor([0.1, 0.9]), 1), m.quantile(0.4, 0, True, interpolation="lower")
    x.norm(), x.norm(1), x.norm(dim=1), x.norm(2, (1, 2), True)
    torch.norm(v, float("inf")), v.norm(0), s.norm()
    i.count_nonzero(), b.count_nonzero(0), m.softmax(1), torch.softmax(x, dim=0)
""")
def test_reductions_work_as_in_torch(code):
    assert_same(code)


@cases("""
    u.mean()
    i.std()
    i.norm()
    x.sum(3)
    x.sum((0, 0))
    x.max(3)
    x.argmax(3)
    x.cumsum(3)
    e.max()
    e.max(0)
    e.argmax()
    e.amin(0)
    m.quantile(2.0)
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)
