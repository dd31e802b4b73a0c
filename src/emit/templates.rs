//! The embedded templates. Each file holds components, which are rendered by name.

use std::sync::LazyLock;

use kfuse_ir::{Error, ErrorKind, Result};
use tera::{Context, Tera};

macro_rules! embedded {
    ($($file:literal),*) => {
        [$(($file, include_str!(concat!("../../codegen-templates/", $file)))),*]
    };
}

static TEMPLATES: LazyLock<Result<Tera, String>> = LazyLock::new(|| {
    let mut tera = Tera::default();
    let files = embedded!(
        "program.cl",
        "loops.cl",
        "memory.cl",
        "transpose.cl",
        "writer.cl",
        "convert.cl",
        "float.cl",
        "integer.cl",
        "reduce.cl",
        "scan.cl",
        "product.cl",
        "group.cl",
        "sort.cl",
        "irregular.cl"
    );
    tera.add_raw_templates(files).map_err(|error| error.to_string())?;
    Ok(tera)
});

pub(super) fn render(component: &str, context: &Context) -> Result<String> {
    let bug = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Internal, format!("a bug in kfuse's template `{component}`: {cause}"))
    };
    let tera = TEMPLATES.as_ref().map_err(|cause| bug(cause))?;
    let text =
        tera.render_component(component, context, None, false).map_err(|cause| bug(&cause))?;
    Ok(text.trim().to_owned())
}
