import triton
import triton.language as tl


@triton.jit
def compose(decay_a, state_a, decay_b, state_b):
    return decay_a * decay_b, decay_b * state_a + state_b


@triton.jit
def user_selective_scan(
    decays, inputs, out, length, CHANNELS: tl.constexpr, STATES: tl.constexpr, CHUNK: tl.constexpr
):
    """A linear recurrence run backward in time, a chunk at a time. Its combiner does not commute."""
    channel, state = tl.arange(0, CHANNELS)[:, None, None], tl.arange(0, STATES)[None, None, :]
    step = tl.arange(0, CHUNK)[None, :, None]
    carry = tl.zeros((CHANNELS, 1, STATES), tl.float32)
    for start in range(length - CHUNK, -1, -CHUNK):
        time = channel * length + start + step
        decay = tl.load(decays + time * STATES + state).to(tl.float32)
        value = tl.broadcast_to(tl.load(inputs + time), decay.shape)
        decay, value = tl.associative_scan((decay, value), 1, compose, reverse=True)
        value += decay * carry
        carry = tl.sum(tl.where(step == 0, value, 0.0), 1, keep_dims=True)
        tl.store(out + time, tl.sum(value, 2, keep_dims=True))
