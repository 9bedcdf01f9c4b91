//! Compiles a loop once for each width of vector, and picks the widest that the processor has.

/// A set of vector instructions. Holding one proves that this processor has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vectors(Width);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Width {
    /// What every processor of this architecture has.
    Baseline,
    Avx2,
    Avx512,
}

impl Vectors {
    #[inline]
    pub fn widest() -> Self {
        static WIDEST: std::sync::OnceLock<Vectors> = std::sync::OnceLock::new();
        *WIDEST.get_or_init(|| Self::available().last().unwrap_or(Self(Width::Baseline)))
    }

    /// From the narrowest on.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let (avx2, avx512) = {
            use std::arch::is_x86_feature_detected as has;
            (has!("avx2"), has!("avx512f") && has!("avx512bw") && has!("avx512dq"))
        };
        #[cfg(not(target_arch = "x86_64"))]
        let (avx2, avx512) = (false, false);
        [(Width::Baseline, true), (Width::Avx2, avx2), (Width::Avx512, avx512)]
            .into_iter()
            .filter_map(|(width, present)| present.then_some(Self(width)))
    }

    /// Of a function's versions, from the narrowest on, the one for these instructions.
    #[inline(always)]
    pub fn choose<F: Copy>(self, versions: &[F; 3]) -> F {
        versions[self.0 as usize]
    }
}

/// Whether the C library's copy fills lines that another core holds faster than a loop of vector
/// stores does. AMD's string instructions do not fetch a line that they overwrite, which makes them
/// up to three times as fast there. Intel's are the slower of the two.
#[inline]
pub fn strings_beat_vectors() -> bool {
    #[cfg(target_arch = "x86_64")]
    // Only AMD's designs have this set.
    return std::arch::is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    true
}

/// The version for `$vectors` of an unsafe function, whose body must inline all that it calls.
macro_rules! vectorised {
    ($vectors:expr, fn($($name:ident: $type:ty),*) $body:block) => {{
        unsafe extern "C" fn baseline($($name: $type),*) $body
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
        unsafe extern "C" fn avx2($($name: $type),*) $body
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx512f,avx512bw,avx512dq"))]
        unsafe extern "C" fn avx512($($name: $type),*) $body
        $vectors.choose::<unsafe extern "C" fn($($type),*)>(&[baseline, avx2, avx512])
    }};
}
pub(crate) use vectorised;
