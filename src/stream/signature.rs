//! Checks the tensors of a stream against the graph's inputs, and finds the sizes in their shapes.
//! A batch has fewer rows than the graph may need, so this looks at the inputs alone.

use kfuse_ir::bind::{Sizes, arrange};
use kfuse_ir::{Builder, Error, ErrorKind, Graph, Inputs, Result, TensorView};

use super::roles::Roles;
use super::rows::{Held, Rows};

/// The tensors and sizes that hold for every batch.
pub struct Signature<'a> {
    roles: &'a Roles,
    /// A graph with the same inputs, and no operation.
    ports: Graph,
    /// In the order of the graph's inputs. The batched ones are absent.
    pub shared: Vec<Option<TensorView<'a>>>,
    /// Of the sizes other than the batched one, those that are known.
    pub sizes: Vec<(String, usize)>,
    /// The batched size, once it is known.
    pub total: Option<usize>,
}

impl<'a> Signature<'a> {
    /// From the inputs that are not batched, and the sizes that the caller gave.
    pub fn new(roles: &'a Roles, shared: Inputs<TensorView<'a>>) -> Result<Signature<'a>> {
        let (tensors, mut sizes) = shared.into_parts();
        let shared = arrange(&roles.graph, tensors)?;
        for (position, (port, tensor)) in roles.graph.inputs().iter().zip(&shared).enumerate() {
            let (name, size) = (port.name(), &roles.size);
            match (tensor, roles.input_axis(position)) {
                (None, None) => return Err(invalid(format!("missing input `{name}`"))),
                (Some(_), Some(_)) => {
                    let message = format!("input `{name}` has size `{size}`, so batches give it");
                    return Err(invalid(message));
                }
                _ => {}
            }
        }
        let total = sizes.iter().find(|size| size.0 == roles.size).map(|size| size.1);
        sizes.retain(|(name, value)| (name, Some(*value)) != (&roles.size, total));
        let g = Builder::new();
        roles.graph.inputs().iter().for_each(|p| _ = g.input(p.name(), p.dtype(), p.shape()));
        g.output(roles.graph.outputs()[0].name(), 0);
        Ok(Signature { roles, ports: g.finish()?, shared, sizes, total })
    }

    /// Finds the other sizes from the first batch, or without one from the shared inputs.
    pub fn solve_sizes(&mut self, first: Option<Vec<(&str, TensorView)>>) -> Result<()> {
        let found = match first {
            Some(batch) => self.solve(&self.arrange(batch)?, None)?,
            None => self.solve(&vec![None; self.shared.len()], Some(0))?,
        };
        let found = self.ports.sizes().iter().zip(found.values());
        let others = found.filter(|(name, _)| **name != self.roles.size);
        self.sizes.extend(others.map(|(name, &value)| (name.clone(), value as usize)));
        let is_known = |size: &&String| self.sizes.iter().any(|known| known.0 == **size);
        let mut others = self.roles.graph.sizes().iter().filter(|size| **size != self.roles.size);
        match others.find(|size| !is_known(size)) {
            Some(size) => {
                Err(invalid(format!("no input's shape gives size `{size}`, so it needs a value")))
            }
            None => self.total.map_or(Ok(()), |total| self.set_total(total)),
        }
    }

    /// Notes how many rows there are in all, and checks that the graph is valid with that many.
    pub fn set_total(&mut self, total: usize) -> Result<()> {
        let size = &self.roles.size;
        if let Some(expected) = self.total.filter(|&expected| expected != total) {
            let message = format!("the batches add up to {size} = {total}, not {expected}");
            return Err(invalid(message));
        }
        self.total = Some(total);
        let all = [&self.sizes[..], &[(size.clone(), total)]].concat();
        Sizes::solve(&self.roles.graph, &all, &[], None).map(drop)
    }

    /// Checks a batch.
    pub fn rows<'b>(&self, batch: Vec<(&str, TensorView<'b>)>) -> Result<Rows<'b>> {
        let tensors = self.arrange(batch)?;
        let count = self.solve(&tensors, None)?.eval(&self.roles.size.as_str().into());
        Ok(select(self.roles, count as usize, &tensors))
    }

    /// Checks a batch that must have `count` rows. It is empty if no input is batched.
    pub fn counted<'b>(
        &self,
        batch: Vec<(&str, TensorView<'b>)>,
        count: usize,
    ) -> Result<Rows<'b>> {
        let tensors = match batch.is_empty() && self.shared.iter().all(Option::is_some) {
            true => vec![None; self.shared.len()],
            false => self.arrange(batch)?,
        };
        self.solve(&tensors, Some(count))?;
        Ok(select(self.roles, count, &tensors))
    }

    fn arrange<'b>(
        &self,
        batch: Vec<(&str, TensorView<'b>)>,
    ) -> Result<Vec<Option<TensorView<'b>>>> {
        let size = &self.roles.size;
        if !self.ports.sizes().contains(size) {
            return Err(invalid(format!("no input has size `{size}`, so no batch can give it")));
        }
        let named = batch.into_iter().map(|(name, tensor)| (name.to_owned(), tensor));
        let tensors = arrange(&self.ports, named.collect())?;
        for ((port, tensor), shared) in self.ports.inputs().iter().zip(&tensors).zip(&self.shared) {
            let name = port.name();
            match (tensor, shared) {
                (None, None) => return Err(invalid(format!("a batch lacks input `{name}`"))),
                (Some(_), Some(_)) => {
                    let message = format!("input `{name}` lacks size `{size}`, and is in a batch");
                    return Err(invalid(message));
                }
                _ => {}
            }
        }
        Ok(tensors)
    }

    fn solve(&self, batch: &[Option<TensorView>], rows: Option<usize>) -> Result<Sizes> {
        let known = self.sizes.iter().cloned().chain(rows.map(|n| (self.roles.size.clone(), n)));
        let known: Vec<_> = known.filter(|size| self.ports.sizes().contains(&size.0)).collect();
        let shapes = batch.iter().zip(&self.shared).map(|pair| match pair {
            (Some(tensor), _) => Some(tensor.shape()),
            (None, shared) => shared.as_ref().map(TensorView::shape),
        });
        Sizes::solve(&self.ports, &known, &shapes.collect::<Vec<_>>(), None)
    }
}

/// The `count` rows of those of the graph's inputs that are batched.
pub fn select<'b>(roles: &Roles, count: usize, tensors: &[Option<TensorView<'b>>]) -> Rows<'b> {
    let tensors = tensors
        .iter()
        .enumerate()
        .map(|(position, tensor)| tensor.clone().map(Held::Lent).zip(roles.input_axis(position)));
    Rows { count, tensors: tensors.collect() }
}

pub fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
