from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@cases("""
    u.float(), v.float(), v.long(), v.int(), v.short(), v.char(), v.bool(), i.byte(), v.half(), v.double()
    u.to(torch.float32), v.to(torch.float), v.to(d)
    v.to("cpu"), v.to("cpu", torch.long), v.to(dtype=torch.half)
    v.to(v.device, non_blocking=True), v.to(torch.float, copy=True), v.to(torch.device("cpu")), v.type_as(i)
    v.to(torch.float) is v, v.float() is v, v.contiguous() is v, v.cpu() is v, v.requires_grad_(False) is v
    v.type(), u.type(), b.type(), v.type(torch.LongTensor), v.type("torch.DoubleTensor"), u.type(torch.float)
    m.clone(), m.T.clone().stride(), m.detach(), m.data, m.T.contiguous(), m.T.is_contiguous(), x.stride(1)
    torch.Tensor([1, 2]), torch.Tensor(), torch.Tensor(2, 3).shape
    torch.Tensor(m.shape).shape, torch.Tensor(i)
    torch.Tensor(d.numpy()), torch.Tensor(v.numpy()), torch.FloatTensor([[1]]), torch.LongTensor([1.5])
    torch.ByteTensor(2).zero_(), torch.BoolTensor([1, 0])
    torch.IntTensor(k.numpy()), torch.DoubleTensor((2, 3))
    isinstance(v, torch.FloatTensor), isinstance(v, torch.LongTensor), isinstance(1.0, torch.FloatTensor)
    u.new(2, 3).fill_(7), u.new([1, 2]), u.new(), m.new(*m.shape).zero_(), m.new(m.size()).zero_()
    torch.is_tensor(v), torch.is_tensor(v.numpy()), torch.is_floating_point(u)
    torch.numel(x), h.element_size()
    torch.no_grad()(lambda t: t + 1)(v), torch.no_grad(abs)(v), torch.inference_mode()(abs)(v)
""")
def test_casts_and_copies_work_as_in_torch(code):
    assert_same(code)


@cases("""
    v.type("torch.Nothing")
    torch.FloatTensor(1.5)
    torch.Tensor([1], dtype=torch.float)
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)
