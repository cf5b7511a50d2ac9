"""The body that v1's and v2's functions share: it checks arguments, and hands pixels to `native.functional`.

The functions have v2's signatures and accept what v2 accepts. v1 adds its own refusals.
"""
