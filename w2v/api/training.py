"""`train`: resolves the input, selects the back end and runs the training loop."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from w2v.api.arguments import explain_keywords
from w2v.api.epoch_log import open_epoch_log
from w2v.api.model import Model
from w2v.backends import select_backend
from w2v.corpus.preparation import PreparedCorpus
from w2v.corpus.source import (
    CorpusArgument,
    FileSource,
    Source,
    adopt_list_tokenizer,
    drop_auxiliary_files,
    get_input_files,
    resolve_source,
)
from w2v.errors import W2VError
from w2v.evaluation.heldout_loss import HeldOutPairs
from w2v.files import PathLike
from w2v.files.overwriting import OverwritePolicy, find_containing_file
from w2v.files.signatures import is_w2v_file
from w2v.formats.loading import open_embeddings
from w2v.formats.registry import check_model_suffix
from w2v.model.embeddings import Embeddings
from w2v.model.ranker import Ranker
from w2v.model.serialization import load_embeddings
from w2v.settings import Settings, parse_options
from w2v.training.checkpoint import CHECKPOINT_SUFFIX, open_checkpoints, read_format_1_settings
from w2v.training.continuations import Continuation
from w2v.training.inheritance import inherit_settings
from w2v.training.loop import EpochCallback, Evaluator, Progress, TrainingCallbacks, train_embeddings
from w2v.training.warm_start import truncate_faded_counts

logger = logging.getLogger("w2v")


@explain_keywords
def train(
    corpus: CorpusArgument,
    output: PathLike | None = None,
    *,
    init: PathLike | Model | None = None,
    callback: EpochCallback | None = None,
    progress: Callable[[Progress], object] | None = None,
    force: bool = False,
    **options: Any,
) -> Model:
    """Train and return a model.

    `corpus` is a path, a list of paths, an iterable of lines or of token lists, or a table of events. With `output`,
    the model is saved to that path and checkpoints are saved next to it. `init` is a model or a vector file to continue
    from. `callback` receives each epoch's metrics, and stops training by returning True. `progress` receives a
    `Progress` after each job. `force` lets `output` replace a file that is not a model.
    `options` are those of `w2v train`.

    Raises `W2VError` for invalid options or input, an unwritable `output`, a mismatched checkpoint, or divergence.
    """
    if output is not None and not is_w2v_file(f"{output}{CHECKPOINT_SUFFIX}"):
        check_model_suffix(output)
    options = parse_options(options)
    format_1_settings = read_format_1_settings(output) if output is not None and options.get("resume") else {}
    options = format_1_settings | options
    initial_model, source = _load_initial_model(init, options), resolve_source(corpus)
    settings = inherit_settings(options, initial_model, source)
    if format_1_settings or (initial_model and initial_model.word_rules == 1):
        settings = replace(settings, word_rules=1)
    if format_1_settings:
        settings = replace(settings, ngram_hash="w2v")
    if output is None and (settings.resume or settings.restart):
        option_name = "resume" if settings.resume else "restart"
        raise W2VError(f"{option_name} needs the `output` path of the interrupted run, to locate its checkpoint")
    source = _exclude_log_file(drop_auxiliary_files(source, settings), settings.log)
    with ExitStack() as stack:
        checkpoints = None
        if output is not None:
            # A model may be continued in place, but a vector file is only an input.
            init_path = init.path if isinstance(init, Model) else init
            input_paths: list[PathLike | None] = [file.origin for file in get_input_files(source)]
            policy = OverwritePolicy([*input_paths, None if init_path and is_w2v_file(init_path) else init_path], force)
            checkpoints = stack.enter_context(open_checkpoints(output, settings, initial_model, policy))
        if settings.log is not None:
            callback = stack.enter_context(open_epoch_log(settings.log, output, callback))
        backend = stack.enter_context(closing(select_backend(settings)))
        counted_model = initial_model
        if initial_model and format_1_settings:
            counted_model = truncate_faded_counts(initial_model, settings.fade)
        prepared_corpus = backend.prepare_corpus(source, settings, counted_model)
        continuation = Continuation(initial_model, prepared_corpus) if initial_model else None
        if continuation:
            may_be_finished = settings.resume and checkpoints and not checkpoints.has_checkpoint
            if output and may_be_finished and (finished_model := continuation.find_finished_model(output, settings)):
                logger.info(f"Already done: {output} has been trained on this corpus. To repeat that, omit --resume.")
                return Model(finished_model, output)
            continuation.warn_if_repeated()
        selection = None
        if settings.input_traits.has_items:
            from w2v.tuning.selection import select_ranking

            resumed_direction = checkpoints.resumed_settings.get("direction") if checkpoints else None
            selection = select_ranking(prepared_corpus, settings, initial_model, resumed_direction=resumed_direction)
            settings = selection.settings
            if checkpoints and selection.ranker:
                checkpoints.extra_model_bytes = selection.ranker.size_bytes
        evaluator = _create_evaluator(prepared_corpus, settings, selection.ranker if selection else None)
        callbacks = TrainingCallbacks(evaluator, callback, progress)
        embeddings = train_embeddings(backend, prepared_corpus, settings, callbacks, initial_model, checkpoints)
        if prepared_corpus.has_exact_tokens and embeddings.settings:
            embeddings = replace(embeddings, settings=adopt_list_tokenizer(embeddings.settings, source), tokenizer=None)
        if continuation:
            embeddings = replace(embeddings, continuations=continuation.get_runs())
        if selection:
            from w2v.evaluation.log_evaluation import record_corpus_files

            # `eval` reads these files again to compute its baselines.
            file_sizes = record_corpus_files(source, Path(output).parent if output else Path(), initial_model)
            facts = {"rules": embeddings.facts["rules"] | selection.rules, "corpus_files": file_sizes}
            embeddings = replace(embeddings, ranker=selection.ranker, facts=embeddings.facts | facts)
        if checkpoints:
            checkpoints.save_model(embeddings)
    return Model(embeddings, output)


def _load_initial_model(init: PathLike | Model | None, options: dict[str, Any]) -> Embeddings | None:
    if init is None:
        return None
    if isinstance(init, Model):
        return init.embeddings
    if not find_containing_file(init).exists():
        raise W2VError(f"no model or vector file at {init}: check --init")
    if is_w2v_file(init):
        return load_embeddings(init)
    settings = Settings.from_options(**options)
    return open_embeddings(init, encoding=settings.encoding, unescape=settings.input_traits.has_items)


def _exclude_log_file(source: Source, log_path: str | None) -> Source:
    """Remove the --log file from `source`, since a shell pattern such as * may have matched it."""
    if not log_path:
        return source
    resolved_path = Path(log_path).resolve()
    files = tuple(file for file in get_input_files(source) if not file.path or file.path.resolve() != resolved_path)
    return FileSource(files) if files else source


def _create_evaluator(corpus: PreparedCorpus, settings: Settings, ranker: Ranker | None) -> Evaluator | None:
    """Return the evaluation for --holdout: ranking metrics for items, and the held-out loss for text."""
    if settings.holdout and settings.input_traits.has_items:
        from w2v.evaluation.ranking_metrics import RankingEvaluator

        local = corpus.local_corpus
        assert local is not None
        evaluator = RankingEvaluator.from_items(local.counted_corpus, local.vocabulary, local.id_stream, settings)
        return evaluator.make_epoch_evaluator(ranker)
    pairs = corpus.sample_holdout(lambda ids: HeldOutPairs.from_stream(ids, len(corpus.vocabulary), settings.direction))
    return None if pairs is None else pairs.compute_metrics
