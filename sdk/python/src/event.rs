//! An event as Python sees it. Nothing is converted until it is asked for.

use pyo3::{
    exceptions::PyValueError,
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyString},
};
use pythonize::{depythonize, pythonize};
use runstream::EventKind;

/// One entry of a run's log.
#[pyclass(frozen, subclass, module = "runstream")]
pub(crate) struct Event {
    pub(crate) inner: runstream::Event,
    payload: PyOnceLock<Py<PyDict>>,
}

impl Event {
    pub(crate) fn new(inner: runstream::Event) -> Self {
        Self { inner, payload: PyOnceLock::new() }
    }
}

#[pymethods]
impl Event {
    /// Reads what `to_dict` gave.
    #[new]
    fn read(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let unreadable = |why| PyValueError::new_err(format!("This is not an event: {why}."));
        depythonize(data).map(Self::new).map_err(unreadable)
    }

    /// Such as `text_delta`.
    #[getter]
    fn r#type<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        match &self.inner.kind {
            EventKind::TextDelta { .. } => intern!(py, "text_delta").clone(),
            other => PyString::new(py, other.type_name()),
        }
    }

    /// 1, 2, 3… within the run.
    #[getter]
    fn seq(&self) -> u64 {
        self.inner.seq
    }

    /// The run that it belongs to.
    #[getter]
    fn run_id(&self) -> &str {
        self.inner.run_id.as_str()
    }

    /// When it was logged, in seconds, as `time.time()` counts.
    #[getter]
    fn timestamp(&self) -> f64 {
        self.inner.time.unix_millis() as f64 / 1e3
    }

    /// A description in one line that is safe to print.
    #[getter]
    fn message(&self) -> String {
        runstream::format_event_line(&self.inner)
    }

    /// The fields of its type.
    #[getter]
    fn payload(&self, py: Python<'_>) -> PyResult<&Py<PyDict>> {
        self.payload.get_or_try_init(py, || {
            if let EventKind::TextDelta { text, .. } = &self.inner.kind {
                let fields = PyDict::new(py);
                return fields.set_item(intern!(py, "text"), text).map(|()| fields.unbind());
            }
            let fields = pythonize(py, &self.inner.kind)?.cast_into::<PyDict>()?;
            fields.del_item(intern!(py, "type")).map(|()| fields.unbind())
        })
    }

    /// The event as it is on the wire.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.inner)?)
    }

    /// The same as one line of JSON.
    fn to_json(&self) -> PyResult<String> {
        serde_json::to_string(&self.inner).map_err(|why| PyValueError::new_err(why.to_string()))
    }

    /// The request for input that it makes, at any depth.
    fn _request<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.inner.kind.input_request())?)
    }

    /// The call that this event decides, at any depth.
    fn _decided(&self) -> Option<&str> {
        match self.inner.kind.innermost() {
            EventKind::InputReceived { call_id, .. } => Some(call_id.as_str()),
            _ => None,
        }
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>,)> {
        Ok((self.to_dict(py)?,))
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.inner == other.inner
    }

    fn __str__(&self) -> String {
        self.message()
    }

    fn __repr__(&self) -> String {
        format!("<Event {} {}>", self.inner.seq, self.message())
    }
}
