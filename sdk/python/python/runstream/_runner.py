"""The ways to run, which agents and chat sessions share."""

from contextlib import suppress

from typing_extensions import Unpack

from ._errors import RunstreamError
from ._query import Query
from ._reader import Source
from ._render import StreamRenderer
from ._result import Result
from ._streams import AsyncStream, Stream
from ._turn import Prompt, RunOptions


class Runner:
    def _source(self, prompt: Prompt | None, options: RunOptions) -> Source:
        raise NotImplementedError

    def stream(self, prompt: Prompt | None = None, **options: Unpack[RunOptions]) -> Stream:
        """Runs on a prompt or a list of messages, as a stream of events.

        Args:
            files: Paths or `File`s to attach: text, images and PDFs.
            history: The conversation before this turn, such as an earlier result's.
            context: JSON for tools, hooks and `instructions_template`. It is logged.
            user: Which of your users the run is for.
            secrets: That user's credentials, by name. They are never logged.
            deps: Live values for tools and hooks, in place of the agent's. They are never logged.
            instructions: Added to the agent's, for this run alone.
            model: The name of one of the agent's `models`.
            tools: The names of the only tools and sub-agents to offer.
            max_steps: In place of the agent's.
            budget: Each limit in it takes the place of the agent's.
            pause: End at `run_paused` when a call needs input, rather than ask or deny.
            resume: A result that is paused or suspended, or its checkpoint, in place of a prompt.
            decisions: For its pending calls, by their ids.
            edit: In a session, the id of the turn whose place the prompt takes, on a new branch.
            regenerate: In a session, the id of a turn to answer again, in place of a prompt.
        """
        return Stream(self._source(prompt, options))

    def astream(self, prompt: Prompt | None = None, **options: Unpack[RunOptions]) -> AsyncStream:
        """As `stream`, for `async for`. Async tools run on the caller's loop."""
        return AsyncStream(self._source(prompt, options))

    def run(self, prompt: Prompt | None = None, **options: Unpack[RunOptions]) -> Result:
        """Runs to the end, with the options of `stream`."""
        return self.stream(prompt, **options).finish()

    async def arun(self, prompt: Prompt | None = None, **options: Unpack[RunOptions]) -> Result:
        """As `run`, to be awaited."""
        return await self.astream(prompt, **options).finish()

    def run_live(
        self,
        prompt: Prompt | None = None,
        *,
        renderer: StreamRenderer | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """As `run`, and shows the run as it happens, on the terminal or in the notebook."""
        return show(self.stream(prompt, **options), renderer)

    def query(
        self,
        prompt: Prompt | None = None,
        *,
        include_partial_messages: bool = False,
        **options: Unpack[RunOptions],
    ) -> Query:
        """As `stream`, but gives whole messages, to `for` or to `async for`."""
        return Query(self._source(prompt, options), include_partial_messages)


def show(stream: Stream, renderer: StreamRenderer | None) -> Result:
    with renderer or StreamRenderer() as shown, stream:
        try:
            while event := next(stream, None):
                shown.feed(event)
        except KeyboardInterrupt:
            if stream._source.cancels:
                _show_cancel(stream, shown)
            raise
        return stream.finish()


def _show_cancel(stream: Stream, renderer: StreamRenderer) -> None:
    stream.cancel()
    with suppress(RunstreamError):
        for event in stream:
            renderer.feed(event)
