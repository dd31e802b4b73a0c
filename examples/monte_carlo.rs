//! Prices a European call by Monte Carlo, and compares that with the formula of Black and Scholes.
//! The random numbers are made where they are used, and never stored.

use kfuse::{Device, Graph, Options, Program, Result, Source};

const PATHS: usize = 1 << 22;

const GRAPH: &str = "
    size paths
    input seed: u64[]
    spot = 100; strike = 105; rate = 0.03; volatility = 0.25; years = 2
    spread = volatility * sqrt(years)
    discount = exp(-rate * years)

    z = random_normal(seed, 0, paths)
    final = spot * exp((rate - volatility ** 2 / 2) * years + spread * z)
    payoff = discount * maximum(final - strike, 0)
    output price = mean(payoff)
    output standard_error = sqrt((mean(payoff * payoff) - price * price) / paths)

    d = (log(spot / strike) + (rate + volatility ** 2 / 2) * years) / spread
    output formula = (spot * (1 + erf(d / sqrt(2)))
                      - strike * discount * (1 + erf((d - spread) / sqrt(2)))) / 2
";

/// The price, its standard error, and the price by the formula.
fn estimate(program: &Program, seed: u64) -> Result<[f32; 3]> {
    let seed = [seed];
    let outputs =
        program.call().input("seed", Source::new(&[], &seed)?).size("paths", PATHS).run()?;
    let scalar = |name| outputs[name].as_slice::<f32>().map(|elements| elements[0]);
    Ok([scalar("price")?, scalar("standard_error")?, scalar("formula")?])
}

fn compile(options: &Options) -> Result<Program> {
    Program::new(&Graph::parse(GRAPH)?, &Device::open_default()?, options)
}

fn main() -> Result<()> {
    let [price, error, formula] = estimate(&compile(&Options::new())?, 2024)?;
    println!("{PATHS} paths give {price:.4} ± {error:.4}, and the formula {formula:.4}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use kfuse::{Plan, Target};

    use super::*;

    fn options() -> [Options; 2] {
        [Target::Cpu, Target::Gpu].map(|target| Options::new().cache(None).target(target))
    }

    #[test]
    fn both_targets_give_the_same_price_within_three_standard_errors() -> Result<()> {
        let [cpu, gpu] = options().map(|options| compile(&options));
        let (cpu, gpu) = (cpu?, gpu?);
        let mut prices = Vec::new();
        for seed in [1, 2, u64::MAX] {
            let found @ [price, error, formula] = estimate(&cpu, seed)?;
            assert_eq!(estimate(&gpu, seed)?.map(f32::to_bits), found.map(f32::to_bits));
            assert!((formula - 14.5177).abs() < 1e-3, "{formula}");
            assert!(error < 0.02 && (price - formula).abs() < 3.0 * error, "{found:?}");
            assert!(!prices.contains(&price), "each seed has its own paths");
            prices.push(price);
        }
        Ok(())
    }

    #[test]
    fn no_array_of_random_numbers_is_stored() -> Result<()> {
        for options in options() {
            let plan = Plan::new(&Graph::parse(GRAPH)?, &[("paths", PATHS)], None, &options)?;
            let plan: serde_json::Value = serde_json::from_str(&plan.launch_json()).unwrap();
            let buffers = plan["buffers"].as_array().unwrap();
            let bytes: u64 = buffers.iter().map(|buffer| buffer["bytes"].as_u64().unwrap()).sum();
            assert!(bytes < PATHS as u64 / 100, "{bytes} bytes");
        }
        Ok(())
    }
}
