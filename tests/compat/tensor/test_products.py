from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@cases("""
    m @ v, m.T @ m, x @ m.T, v @ v, i @ i.T, m.mm(m.T), m.mv(v), v.dot(v), x.bmm(x.mT), torch.outer(v, k)
    torch.einsum("chw,kc->khw", x, m[:, :2]), torch.einsum("ij,ij", [m, m])
    d.view(2, 2).diag().diag().inverse()
""")
def test_products_work_as_in_torch(code):
    assert_same(code)


@cases("""
    m @ m
    m @ d
    m.mm(v)
    v.dot(m)
    i[:, :3].inverse()
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)
