//! Answers in a new class of sizes before its own kernels are built.
//!
//! Every plan gives the same bits. One that has the costs of a class that is built comes out with
//! nearly the same kernels, so it can stand in while a thread builds the final ones.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use kfuse_ir::bind::Sizes;

use super::kernels::{Kernels, Wanted};
use crate::plan::Code;
use crate::runtime::Background;

/// A call waits for up to this many kernels, which take PoCL about a second.
pub(super) const FEW_KERNELS: usize = 6;
/// A core gets through about this much effort in the time that PoCL builds a kernel.
const KERNEL_EFFORT: f64 = 4e9;
/// A provisional plan may take twice the memory of the final one, and so many bytes more.
const SPARE_BYTES: f64 = (64 << 20) as f64;

/// The final code of a class that has a provisional variant. Dropping it ends its build.
pub(super) struct Successor {
    pub wanted: Wanted,
    /// How many fewer kernels the provisional variant lacked.
    spared: usize,
    kernels: Arc<Kernels>,
    is_built: Arc<AtomicBool>,
    background: OnceLock<Background>,
}

impl Successor {
    pub fn new(wanted: Wanted, spared: usize, kernels: &Arc<Kernels>) -> Successor {
        let (is_built, background) = Default::default();
        Successor { wanted, spared, kernels: kernels.clone(), is_built, background }
    }

    /// Whether a call at these sizes is better off with `provisional` than with a wait. That was
    /// planned for other sizes, so it may use one core, or store what is large here.
    pub fn can_wait(&self, provisional: &Code, sizes: &Sizes) -> bool {
        let bytes = |code: &Code| -> f64 {
            code.slots.scratch.iter().map(|slot| slot.size(sizes) as f64).sum()
        };
        provisional.effort(sizes) <= KERNEL_EFFORT * self.spared.max(1) as f64
            && bytes(provisional) <= 2.0 * bytes(&self.wanted.code) + SPARE_BYTES
    }

    pub fn is_built(&self) -> bool {
        self.is_built.load(Ordering::Relaxed)
    }

    /// Notes that someone has waited for its kernels.
    pub fn set_built(&self) {
        self.is_built.store(true, Ordering::Relaxed);
    }

    /// Starts the build in the background, unless that has been done.
    pub fn start(&self) {
        self.background.get_or_init(|| {
            let (wanted, kernels) = (self.wanted.clone(), self.kernels.clone());
            let is_built = self.is_built.clone();
            Background::start(move || match kernels.build_one(&wanted) {
                Ok(goes_on) => {
                    is_built.fetch_or(!goes_on, Ordering::Relaxed);
                    goes_on
                }
                Err(error) => {
                    log::warn!(target: "kfuse", "a provisional plan stays in use: {error}");
                    false
                }
            })
        });
    }
}
