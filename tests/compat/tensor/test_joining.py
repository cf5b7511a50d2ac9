from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@cases("""
    torch.stack([m, m]), torch.stack((m, i), dim=-1), torch.stack([s, s]), torch.stack([m.T, m.T], axis=1)
    torch.stack([m, m], 0, out=x), torch.stack([v, v], out=v.new(0)), torch.cat([m, m], out=x.view(6, 4))
    torch.cat([m, i]), torch.cat((x, x), -1)
    torch.concat([u, b], dim=1), torch.concatenate([m.T, m.T], axis=1)
    torch.cat([torch.tensor([]), i]), torch.cat([torch.Tensor()]), torch.cat([e, m]), torch.cat([m])
    torch.hstack([v, s]), torch.hstack([m, m]), torch.vstack([v, m])
    x.unbind(), m.unbind(-1), v.unbind(0), e.unbind(1), list(m), [*v]
    m.split(2), m.split([1, 3], dim=1), torch.split(x, 3, -1), m.split(split_size=9), e.split(2), v.split(n)
    m.chunk(2), v.chunk(3), x.chunk(2, dim=-1), e.chunk(2), v.tensor_split(3), m.tensor_split([1, 3], 1)
    torch.meshgrid(v, v[:2]), torch.meshgrid([k, k[:3]], indexing="xy"), torch.broadcast_tensors(v, x)
""")
def test_joining_and_splitting_work_as_in_torch(code):
    assert_same(code)


@cases("""
    torch.stack([])
    torch.stack(m)
    torch.stack([m, v])
    torch.stack([1, 2])
    torch.stack([m, m], 3)
    torch.stack(t for t in m)
    torch.cat([])
    torch.cat([m, v])
    torch.cat([m, m.T])
    torch.cat([s, s])
    torch.cat([m, m], 2)
    m.split([1, 1])
    m.split(0)
    m.chunk(0)
    s.split(1)
    torch.meshgrid(v, k)
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)
