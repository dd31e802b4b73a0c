//! The transcendental functions.
