from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@cases("""
    x[0], x[-1, 2], x[0, 1, 2], x[..., 1:3], x[:, None, ::2], x[None], x[...], s[()], s[None], x[np.int64(1)]
    m[n], x[:, n], m[:n], v[k], m[:, k], x[:, [0, 2]], m[[0, 1], [3, 2]], m[k[:, None], k], m[np.array([1])]
    x[0, :, [1, 2]], x[0, ..., k], x[[0, 1], :, [1, 2]], x[1, None, :, k], x[:, k, 0], x[0, b]
    m[b], x[:, b], m[b[:, 0]], m[:, b[0]], m[[True, False, True]], m[b.byte()], v[True], v[b[0, 1]], s[s > 0]
    m[[]], e[k[:0]], m[range(2)], m[:, (0, 1)], v[[n] * 40], m[[[0, 1], [1, 2]]], m[torch.where(b)]
    x[0] = 1; x[1, :, 1:] = v[:3]; m[b] = 0; v[k[:2]] = torch.tensor([7.0, 8.0]); i[0] = 2.9; x
    u[:] = m.abs(); i[:, 0] = s; b[0] = 2; v[1] = m[:1, :1]; m[0] = x[:1, :1]; u
    x[0, :, [1, 2]] = m[:, :2]; m[b] *= 2; i[i > 4] = n; v[k[:1]] = s.float(); x[:, b] = 3; u[0, 0] = -1; x
    x[0, 1, 2].add_(1); x[1][0].zero_(); m[k].fill_(9); v[0] += 1; i.fill_(n); s[...] = 1; x
    x[0, :2, :3].copy_(i[:2, :3]); u.copy_(v.abs()); v.copy_(s); x
    m.masked_fill(b, 9), v.masked_fill(b, -float("inf")), x.masked_fill_(b, n), x.masked_select(b)
    b.nonzero(), i.nonzero(as_tuple=True), s.nonzero(), torch.argwhere(v), torch.where(b)
    torch.where(b, m, v), torch.where(b, 1, 0), torch.where(b, 1.0, i), torch.where(b, u, 0), m.where(b, s)
    m.index_select(1, k), torch.index_select(x, -2, k), m.index_select(0, n), m.take(k), m.T.take(k[None] - 3)
    m.index_fill(1, k, 7), m.index_fill_(0, k[:1], -1)
    v.index_add(0, k, v), v.index_add_(0, k, m[0], alpha=2)
    m.gather(1, k[None]), m.gather(0, k.view(2, 2)), torch.gather(v, 0, k), v.gather(0, n), v.gather(0, k[:0])
    torch.zeros(4, 3).scatter_(1, k.view(-1, 1), 1), m.scatter(0, k[None], x[0]), v.scatter(0, k, value=2.0)
    torch.scatter_add(v, 0, k, v), m.scatter_add_(0, k[None], x[1]), v.scatter(0, k[:0], 1)
""")
def test_indexing_works_as_in_torch(code):
    assert_same(code)


@cases("""
    x[2]
    x[0, 0, 0, 0]
    s[0]
    x[::-1]
    x[0.5]
    x[0.5:]
    v[v]
    v[k + 2]
    m[b.T]
    m[0] = m; m
    m[b] = v[:2]; m
    m[b] = i[b]; m
    v[k] = k; v
    v[:2] = [1, 2]; v
    u[0] = 300; u
    i[0] = float("nan"); i
    v.expand(2, 4)[:] = m[:2]; v
    v.copy_(m)
    v.fill_(v)
    m.masked_fill(i, 0)
    v.masked_fill_(b, 0)
    torch.where(i, m, m)
    m.gather(0, k)
    m.gather(0, k[None] + 1)
    m.gather(0, k[None] - 1)
    m.gather(0, m)
    m.scatter(0, k[None], i)
    m.scatter(0, k[None], m[:, :1])
    m.index_select(0, k + 1)
    m.index_select(0, k[None])
    v.take(k + 9)
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)
