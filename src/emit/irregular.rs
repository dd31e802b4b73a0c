//! Prints scatters, searches and the calls of routines.

use kfuse_ir::op::{Combine, MapOp, Side};
use kfuse_ir::{DType, Dim};
use tera::Context;

use super::helpers::Helpers;
use super::types::{held, literal, stored};
use super::{Printer, network};
use crate::kernel::{Call, Form, Lanes, Memory, Type, Variable};
use crate::schedule::{Blocks, Method};

/// A helper's name, with the type and the form of the elements that it takes.
fn tagged(name: &str, of: Type, form: Option<Form>) -> String {
    let form = form.and_then(Form::name).map_or(String::new(), |form| format!("_{form}"));
    format!("{name}_{}{form}", of.tag())
}

impl Helpers {
    /// Gives a template the elements `E` of a target and `A` of its registers, the expressions that `unpack`
    /// one called `raw` and `pack` a register `a`, and the one that `combine`s `a` with a `b` of type `wide`.
    fn insert_combining(
        &mut self,
        context: &mut Context,
        [dtype, wide]: [DType; 2],
        form: Form,
        combine: Combine,
    ) {
        let [of, wide] = [dtype, wide].map(|dtype| Type { dtype, lanes: 1 });
        context.insert("E", stored(dtype));
        context.insert("A", held(dtype));
        context.insert("unpack", &Helpers::conversion(Some(form), false)(self, of, "raw"));
        context.insert("pack", &Helpers::conversion(Some(form), true)(self, of, "a"));
        let combined = combine.op().map(|op| {
            let operands = [self.converted(of, wide, "a".to_owned()), "b".to_owned()];
            let result = self.operation(op, wide, wide, &operands);
            self.converted(wide, of, result)
        });
        context.insert("combine", &combined.unwrap_or("b".to_owned()));
    }

    fn converted(&mut self, from: Type, to: Type, x: String) -> String {
        if from == to { x } else { self.operation(MapOp::Cast, from, to, &[x]) }
    }

    /// A function that takes keys of one type, and is named by its component and by `detail`.
    fn for_keys(
        &mut self,
        component: &str,
        detail: &str,
        of: Type,
        more: impl FnOnce(&mut Helpers, &mut Context),
    ) -> String {
        self.define(
            component,
            format!("{component}_{}{detail}", of.tag()),
            of,
            |helpers, context| {
                context.insert("highest", &literal(kfuse_ir::scalar::Scalar::highest(of.dtype)));
                for mover in ["read", "write"].into_iter().filter(|_| of.lanes > 1) {
                    context.insert(
                        mover,
                        &helpers.mover(mover, of, Memory::Global, stored(of.dtype), false),
                    );
                }
                more(helpers, context);
            },
        )
    }

    /// One that has a network on so many vectors.
    fn with_network(&mut self, component: &str, of: Type, vectors: usize) -> String {
        self.for_keys(component, &format!("_of{vectors}"), of, |helpers, context| {
            let print =
                if component == "merge_vectors" { network::merging } else { network::sorting };
            for helper in ["copy_keys", "pad_keys"].into_iter().filter(|_| of.lanes > 1) {
                let copy = helpers.for_keys("copy_keys", "", of, |_, _| {});
                context.insert(
                    helper,
                    &helpers.for_keys(helper, "", of, |_, own| own.insert("copy_keys", &copy)),
                );
            }
            context.insert("vectors", &vectors);
            context.insert("network", &print(&of.spelt(), of.lanes, vectors));
        })
    }

    /// One that sorts a run by vectors, or has a `sort` to do so.
    fn with_blocks(&mut self, component: &str, dtype: DType, blocks: Blocks) -> String {
        let (Blocks { lanes, fewest, most, merges }, keys) = (blocks, blocks.keys());
        let (of, detail) = (Type { dtype, lanes }, if merges { "_merged" } else { "" });
        self.for_keys(
            component,
            &format!("_of{fewest}_to{most}{detail}"),
            of,
            |helpers, context| {
                context.insert("block", &keys);
                if component != "sort_run" {
                    return context.insert("sort", &helpers.with_blocks("sort_run", dtype, blocks));
                }
                let sizes = (fewest.ilog2()..=most.ilog2()).map(|level| 1usize << level);
                let sorts = sizes.map(|vectors| {
                    (vectors * lanes, helpers.with_network("sort_block", of, vectors))
                });
                context.insert("sorts", &sorts.collect::<Vec<_>>());
                let merge = merges.then(|| helpers.with_network("merge_vectors", of, most));
                context.insert("merge", &merge.unwrap_or_default());
            },
        )
    }

    /// The function that merges one piece of two runs.
    fn merge_piece(&mut self, dtype: DType, blocks: Option<Blocks>) -> String {
        let of = Type { dtype, lanes: blocks.map_or(1, |blocks| blocks.lanes) };
        let detail = blocks.map_or(String::new(), |blocks| format!("_of{}", blocks.most));
        self.for_keys("merge_piece", &detail, of, |helpers, context| {
            let merge = blocks.map(|blocks| helpers.with_network("merge_vectors", of, blocks.most));
            context.insert("merge", &merge.unwrap_or_default());
        })
    }

    /// The function that does one task, for a result of this type.
    fn method(&mut self, method: Method, dtype: DType) -> String {
        let of = Type { dtype, lanes: 1 };
        match method {
            Method::Sort(blocks) => self.with_blocks("sort_task", dtype, blocks),
            Method::Zeros => self.plain("zeros_task", of),
            Method::Select(blocks) => self.with_blocks("select_task", dtype, blocks),
            Method::GroupSort { members, piece } => self.for_keys(
                "group_sort_task",
                &format!("_by{members}"),
                of,
                |helpers, context| {
                    context.insert("members", &members);
                    context.insert("piece", &piece);
                    context.insert("sort", &helpers.with_network("sort_piece", of, piece));
                    context.insert("merge", &helpers.merge_piece(dtype, None));
                },
            ),
            Method::Merge { blocks, piece } => {
                let merge =
                    blocks.map_or(String::new(), |own| format!("_of{}x{}", own.most, own.lanes));
                self.for_keys(
                    "merge_task",
                    &format!("{merge}_by{piece}"),
                    of,
                    |helpers, context| {
                        context.insert("piece", &piece);
                        context.insert("padded", &blocks.is_some());
                        context.insert("merge", &helpers.merge_piece(dtype, blocks));
                    },
                )
            }
            Method::Count { block } | Method::Positions { block } => {
                let component = if matches!(method, Method::Count { .. }) {
                    "count_task"
                } else {
                    "positions_task"
                };
                self.define(component, format!("{component}_by{block}"), of, |_, context| {
                    context.insert("block", &block)
                })
            }
            Method::Segments { combine, columns } => {
                let (name, wide) = (
                    format!("segment_task_{}_{dtype}_by{columns}", combine.name()),
                    of.with(combine.accumulator(dtype)),
                );
                self.define("segment_task", name, wide, |helpers, context| {
                    let (element, operands) =
                        (helpers.unpack(of, "raw"), ["a", "b"].map(String::from));
                    let total = helpers.converted(wide, of, "a".to_owned());
                    let combined =
                        combine.op().map(|op| helpers.operation(op, wide, wide, &operands));
                    context.insert("E", stored(dtype));
                    context.insert("columns", &columns);
                    context.insert("unpack", &helpers.converted(of, wide, element));
                    context.insert("pack", &helpers.pack(of, &total));
                    context.insert("combine", &combined.unwrap_or("b".to_owned()));
                })
            }
            Method::Scatter(combine, wide) => {
                let (name, of) =
                    (format!("scatter_task_{}_{wide}_to_{dtype}", combine.name()), of.with(wide));
                self.define("scatter_task", name, of, |helpers, context| {
                    context.insert("V", stored(wide));
                    context.insert("value", &helpers.unpack(of, "given"));
                    helpers.insert_combining(context, [dtype, wide], Form::Number, combine)
                })
            }
        }
    }
}

impl Printer<'_> {
    pub(super) fn call(&mut self, call: &Call) -> String {
        let dtype = self.kernel.variables[call.buffers[call.buffers.len() - 1]].storage().0;
        let arrays =
            call.buffers.iter().chain(&call.scratch).map(|&array| self.names[array].to_owned());
        let mut arguments: Vec<String> = arrays.chain([self.var(call.task)]).collect();
        arguments.extend(call.numbers.iter().map(|number| self.dim(number)));
        format!("{}({});", self.helpers.method(call.method, dtype), arguments.join(", "))
    }

    /// `element` is a vector of this type.
    pub(super) fn scatter(
        &mut self,
        (buffer, offsets): (Variable, &Lanes),
        combine: Combine,
        (element, of): (&str, Type),
    ) -> String {
        let form = self.kernel.variables[buffer].form().expect("it is a buffer");
        let dtype = self.kernel.variables[buffer].storage().0;
        let name = tagged(&format!("scatter_to_{dtype}_{}", combine.name()), of, Some(form));
        let name = self.helpers.define("scatter_in_order", name, of, |helpers, context| {
            helpers.insert_combining(context, [dtype, of.dtype], form, combine)
        });
        let (offsets, count) = (self.lanes(offsets), self.count(of.lanes));
        format!("{name}({}, {offsets}, {element}, {count});", &self.names[buffer])
    }

    pub(super) fn search(
        &mut self,
        (sorted, length): (Variable, &Dim),
        side: Side,
        (value, of): (&str, Type),
    ) -> String {
        let (form, index) = (self.kernel.variables[sorted].form(), of.with(self.kernel.index));
        let name = tagged(&format!("search_{}", side.name()), of, form);
        let name = self.helpers.define("search", name, of, |helpers, context| {
            let raw = match of.lanes {
                1 => "sorted[at]".to_owned(),
                _ => {
                    helpers.mover("gather", of, Memory::Global, stored(of.dtype), false)
                        + "(sorted, at)"
                }
            };
            // True is -1, so bools compare the other way round.
            let (a, b) = if of.dtype == DType::Bool { ("x", "key") } else { ("key", "x") };
            let passes = match (side, of.dtype.is_float()) {
                (Side::Left, true) => "(key < x) | ((x != x) & (key == key))".to_owned(),
                (Side::Right, true) => "(key <= x) | (x != x)".to_owned(),
                (Side::Left, false) => format!("{a} < {b}"),
                (Side::Right, false) => format!("{a} <= {b}"),
            };
            context.insert("E", stored(of.dtype));
            context.insert("key", &Helpers::conversion(form, false)(helpers, of, &raw));
            context.insert(
                "passes",
                &format!(
                    "convert_{}({})",
                    index.spelt(),
                    if of.lanes == 1 { of.truth(&passes) } else { passes }
                ),
            );
        });
        format!("{name}({}, {}, {value})", &self.names[sorted], self.dim(length))
    }
}
