//! The thread's floating-point mode. A host may flush denormals, round another way or trap on
//! exceptions, and kfuse computes in IEEE 754's default mode all the same.

use std::hint::black_box;
use std::marker::PhantomData;

/// Does `work` in the default mode, and then gives the thread its own mode back.
#[inline]
pub fn in_default_mode<T>(work: impl FnOnce() -> T) -> T {
    let _mode = DefaultMode::enter();
    // The compiler takes the mode for a constant, and could move arithmetic across the switch.
    black_box(black_box(work)())
}

/// Keeps the thread in the default mode while it lives. It serves for calls into other libraries;
/// Rust's own arithmetic needs [`in_default_mode`].
pub struct DefaultMode {
    host: register::Bits,
    on_one_thread: PhantomData<*const ()>,
}

impl DefaultMode {
    /// Costs one read of a register where the mode is the default already.
    #[inline]
    pub fn enter() -> DefaultMode {
        DefaultMode { host: switch(register::DEFAULT), on_one_thread: PhantomData }
    }
}

impl Drop for DefaultMode {
    #[inline]
    fn drop(&mut self) {
        switch(self.host);
    }
}

/// Sets the mode, and gives the one before.
#[inline]
fn switch(mode: register::Bits) -> register::Bits {
    let before = register::read();
    if (before ^ mode) & register::CONTROL != 0 {
        register::write(mode);
    }
    before
}

/// MXCSR, whose low six bits only record exceptions.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod register {
    use std::arch::asm;

    pub type Bits = u32;
    pub const CONTROL: Bits = 0xffc0;
    pub const DEFAULT: Bits = 0x1f80;

    #[inline]
    pub fn read() -> Bits {
        let mut bits = 0;
        // SAFETY: it writes only the four bytes of `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub fn write(bits: Bits) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the thread came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code)]
mod register {
    use std::arch::asm;

    pub type Bits = u64;
    pub const CONTROL: Bits = !0;
    pub const DEFAULT: Bits = 0;

    #[inline]
    pub fn read() -> Bits {
        let bits;
        // SAFETY: it only reads a register that every program may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub fn write(bits: Bits) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the thread came with.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack, preserves_flags)) };
    }
}

/// Other processors are left in the mode that they have.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub type Bits = u32;
    pub const CONTROL: Bits = 0;
    pub const DEFAULT: Bits = 0;

    pub fn read() -> Bits {
        DEFAULT
    }

    pub fn write(_: Bits) {}
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;
    use crate::{Builder, DType, Graph, TensorView, interpret};

    /// Flushing to zero, and each directed rounding.
    const MODES: [register::Bits; 4] = cfg_select! {
        target_arch = "x86_64" => [0x9fc0, 0x3f80, 0x5f80, 0x7f80],
        _ => [1 << 24, 1 << 22, 2 << 22, 3 << 22],
    };

    /// The text of two graphs, and the bytes of their results.
    fn outcome() -> Vec<(String, Vec<Vec<u8>>)> {
        let text = "input x: f32[3]
            output a = x * x * 1e30
            output b = x / 3 + 1e-40 * 0.7
            output c = f64(x) * 0.1 * 1e-300
            output d = sum(exp(x - 100))";
        let g = Builder::new();
        let x = g.input("x", DType::F32, [3]);
        g.output("a", x + black_box(1e-40f32));
        g.output("b", x * black_box(0.1));
        let graphs = [Graph::parse(text).unwrap(), g.finish().unwrap()];
        let run = |graph: &Graph| {
            let x = TensorView::new(&[3], &[1e-20f32, 1e-41, 1.0]).unwrap();
            let outputs = interpret(graph, [("x", x)]).unwrap();
            (graph.to_string(), outputs.iter().map(|(_, y)| y.as_bytes().to_vec()).collect())
        };
        graphs.iter().map(run).collect()
    }

    #[test]
    fn the_hosts_mode_changes_nothing_and_is_kept() {
        let wanted = outcome();
        for mode in MODES {
            let usual = switch(mode);
            let got = outcome();
            assert_eq!(switch(usual) & register::CONTROL, mode);
            assert_eq!(got, wanted, "{mode:#x}");
        }
    }
}
