//! The renderer, drawing into text that Python writes to its own streams.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use pyo3::prelude::*;
use runstream::{InputRequest, RenderOptions, StreamRenderer, format_input_request, internal};
use serde::Deserialize;

use crate::{event::Event, outcome::read};

#[derive(Deserialize)]
struct Shown {
    show_input: bool,
    show_tool_output: bool,
    show_reasoning: bool,
    show_summary: bool,
}

fn options(shown: &str) -> PyResult<RenderOptions> {
    let shown: Shown = read(shown)?;
    Ok(RenderOptions::new()
        .show_input(shown.show_input)
        .show_tool_output(shown.show_tool_output)
        .show_reasoning(shown.show_reasoning)
        .show_summary(shown.show_summary))
}

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl Buffer {
    fn take(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut *self.0.lock())).into_owned()
    }
}

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Each method gives the progress to write, and the answer if that is kept apart.
#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct TextRenderer {
    renderer: Mutex<StreamRenderer<Buffer>>,
    size: Arc<Mutex<Option<(u16, u16)>>>,
    progress: Buffer,
    answer: Buffer,
}

#[pymethods]
impl TextRenderer {
    #[new]
    fn new(shown: &str, live: bool, color: bool, answer_apart: bool) -> PyResult<Self> {
        let (size, progress, answer): (Arc<Mutex<_>>, Buffer, Buffer) = Default::default();
        let known = size.clone();
        let options = options(shown)?.live(live).color(color).size_with(move || *known.lock());
        let renderer = StreamRenderer::new(progress.clone(), options);
        let renderer = if answer_apart { renderer.answer_to(answer.clone()) } else { renderer };
        Ok(Self { renderer: Mutex::new(renderer), size, progress, answer })
    }

    fn resize(&self, columns: u16, rows: u16) {
        *self.size.lock() = Some((columns, rows));
    }

    /// A request for input leaves the terminal free for a prompt, until the next event.
    fn feed(&self, event: &Event) -> PyResult<(String, String)> {
        self.draw(|renderer| {
            renderer.feed(&event.inner)?;
            event.inner.kind.input_request().map_or(Ok(()), |_| renderer.clear_live())
        })
    }

    fn tick(&self) -> PyResult<(String, String)> {
        self.draw(StreamRenderer::tick)
    }

    fn close(&self) -> PyResult<(String, String)> {
        self.draw(StreamRenderer::close)
    }
}

impl TextRenderer {
    fn draw(
        &self,
        act: impl FnOnce(&mut StreamRenderer<Buffer>) -> io::Result<()>,
    ) -> PyResult<(String, String)> {
        act(&mut self.renderer.lock())?;
        Ok((self.progress.take(), self.answer.take()))
    }
}

#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct HtmlRenderer(Mutex<internal::HtmlRenderer>);

#[pymethods]
impl HtmlRenderer {
    #[new]
    fn new(shown: &str, columns: u16) -> PyResult<Self> {
        Ok(Self(Mutex::new(internal::HtmlRenderer::new(options(shown)?.size(columns, 1)))))
    }

    fn feed(&self, event: &Event) {
        self.0.lock().feed(&event.inner);
    }

    fn close(&self) {
        self.0.lock().close();
    }

    /// As HTML and as plain text.
    fn frame(&self) -> (String, String) {
        self.0.lock().frame()
    }
}

/// A request for input as plain text, with all of its arguments.
#[pyfunction]
pub(crate) fn describe_request(request: &str) -> PyResult<String> {
    Ok(format_input_request(&read::<InputRequest>(request)?, &RenderOptions::new()))
}

/// The decision that a typed line stands for, or `None`.
#[pyfunction]
pub(crate) fn read_choice<'py>(py: Python<'py>, line: &str) -> PyResult<Bound<'py, PyAny>> {
    Ok(pythonize::pythonize(py, &internal::read_choice(line))?)
}
