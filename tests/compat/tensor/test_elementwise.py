import pytest

from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@cases("""
    x + 1, 1 - x, x * 2.5, 2 / v, x / 0, -x, +x, abs(x), 2**v, v**2, v**0.5, v**-1
    u + 200, u - 200, u * 2, 255 - u, u / 255, u // 7, u % 7, u + 300, u * 0.5, u > -1, u == 256
    i // 2, i % 4, i // -2, i % -4, v // 0.4, v % 0.4, 7 // j, 7 % j, i**2, j**j, 2**k
    i & 6, i | j, i ^ 1, ~i, ~u, ~b, b & b[0], b | True, k << 2, i >> 1, 1 << k
    v + np.float64(2), np.float32(2) * v, np.int64(2) * u, v * np.ones(4)
    x == None, x != "a", 2.5 in v, 7 in v
    torch.add(m, v, alpha=2), torch.sub(i, j, alpha=3), torch.add(1, 2.0), torch.mul(2, v)
    i.div(2, rounding_mode="floor"), i.div(-2, rounding_mode="trunc"), v.div(0.4, rounding_mode="trunc")
    i.fmod(4), v.fmod(0.4), torch.true_divide(i, 2), i.multiply(2), i.subtract(1), i.divide(2)
    v.clamp(0, 1), v.clamp(min=0), v.clip(max=0), v.clamp(2, 1), i.clamp(0.5, 2.5), u.clamp(0, 255)
    m.clamp(v, v + 1), m.clamp_min(0), m.clamp_max(0), i.clamp(min=n), torch.clamp(v, max=s)
    v.round(), m.round(decimals=1), i.round(), v.frac(), v.square(), v.sign(), v.relu(), i.relu()
    v.lerp(m[0], 0.3), torch.lerp(m, x, v), torch.atan2(m, v), torch.hypot(m, v)
    (v / 0).nan_to_num(), (v / 0).nan_to_num(1, 2, 3), (v / 0).sign(), (v / 0).clamp(0, 1)
    (v / 0).isnan(), (v / 0).isinf(), (v / 0).isfinite(), i.isnan()
    torch.equal(v, v + 0), v.equal(m), torch.allclose(v, v + 1e-9), v.allclose(v + 1), v.isclose(m)
    m.logical_and(v), i.logical_or(b), b.logical_xor(b[0]), v.logical_not()
    torch.maximum(m, v), torch.minimum(i, v), torch.maximum(v / 0, v)
    x.mul_(2).sub_(v).div_(3).add_(1, alpha=2).clamp_(-1, 1) is x
    x += 1; x *= d; x /= 2; x -= v; x **= 2; i //= 2; i %= 3; u += i; b &= i > 0; k <<= 1; x
    m[:, 0::2].clamp_(min=0, max=0.5); m[1:] -= m[0]; v.abs_().sqrt_(); d.floor_(); i.neg_(); u.gt_(9)
    torch.add(m, 1, out=x[0]), torch.sqrt(d, out=torch.empty(0, dtype=torch.float64))
    x.permute(2, 0, 1).mul(2).permute(1, 2, 0).view(-1), v.expand(3, 4) + 1, e + v
""")
def test_arithmetic_works_as_in_torch(code):
    assert_same(code)


@cases("""
    x + torch.ones(5)
    x + "a"
    x + [1]
    x.add(None)
    b - b
    1 - b
    -b
    ~v
    v & v
    i // 0
    i % 0
    i**-1
    i.add_(0.5)
    u.div_(255)
    b.add_(1)
    i.sqrt_()
    v.add_(m)
    v.expand(3, 4).add_(1)
    i.add(i, alpha=0.5)
    v.div(2, rounding_mode="up")
    v.clamp()
    u.clamp(0, 300)
    i.clamp_(0.5, 1)
    torch.allclose(v, d)
    torch.sqrt(4)
    torch.exp([1.0])
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)


@pytest.mark.parametrize("operator", ["+", "*", "/", "<", "==", ">="])
@pytest.mark.parametrize("left", ["v", "d", "h", "u", "i", "j", "b", "s", "n", "u.char()", "n.byte()"])
def test_types_promote_as_in_torch(left, operator):
    others = ["v", "d", "h", "u", "i", "j", "b", "s", "n", "True", "2", "0.5"]
    assert_same(", ".join(f"{left} {operator} {other}, {other} {operator} {left}" for other in others))


@pytest.mark.parametrize(
    "name",
    """abs neg sign square floor ceil trunc sqrt rsqrt reciprocal exp expm1 log log1p log2 log10 sigmoid sin
    cos tan tanh asin acos atan deg2rad rad2deg""".split(),  # noqa: SIM905
)
def test_unary_functions_match_torch_in_all_three_forms(name):
    assert_same(f"torch.{name}(m), i.{name}(), d.{name}(), s.{name}(), (u % 9).{name}(), v.{name}_()")


def test_scaling_an_image_rounds_exactly_as_in_torch():
    assert_same("255 / u, 3 / m, m / 3, m * 0.1, u.float().div(255), (m - 0.485) / 0.229", exact=True)
