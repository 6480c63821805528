"""How --help groups the commands and their options, with those that most people need first."""

import click

_COMMANDS = {
    "Start here": "demo check auto predict",
    "Train a model yourself": "probe finetune resume",
    "Judge and ship a model": "evaluate compare promote export",
    "Improve the labels": "review select",
    "Run a study": "sweep transfer synthetic",
}
# By command. Any other has --data-root first, if it takes that.
_MAIN_OPTIONS = {
    "auto": "data_root minutes task costs register",
    "check": "data_root task save_dir",
    "compare": "data_root monitor save_dir",
    "evaluate": "data_root split",
    "export": "format save_dir",
    "finetune": "data_root task model_name img_size epochs batch_size lr flip register",
    "predict": "output top_k explain",
    "probe": "data_root task model_name img_size costs register",
    "promote": "data_root margin overrule",
    "review": "data_root count save_dir",
    "select": "data_root count save_dir",
    "sweep": "data_root trials minutes workers dry_run",
    "transfer": "data_root budgets seeds model_name dry_run",
}
_OWN = "More options"  # Whatever is named nowhere here.
_OPTIONS = {
    _OWN: "",
    "Reading the data": "task grades include exclude label_pattern path_column label_column "
    "skip_bad",
    "Splits and groups": "val_fraction test_fraction split_from split_column group_pattern "
    "group_column duplicates",
    "The network": "model_name weights img_size crop",
    "Training": "recipe batch_size lr epochs freeze_epochs min_steps unfrozen_lr_factor "
    "head_lr_factor weight_decay frozen_weight_decay schedule warmup label_smoothing drop_path "
    "augment crop_scale flip class_weight patience rescore_train seed shuffle_seed "
    "checkpoint_seconds",
    "Judging, and asking a person": "monitor costs calibrate max_error max_missed max_review "
    "unfamiliar_share",
    "Hardware": "device precision compile workers ray cpus_per_trial gpus_per_trial",
    "Output": "experiment save_dir report_images register dry_run json help",
}


def _headings(groups: dict[str, str]) -> dict[str, str]:
    """By name, in the order that they are shown."""
    return {name: heading for heading, names in groups.items() for name in names.split()}


class Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        headings = _headings(_COMMANDS)
        width = max(map(len, self.commands))
        sections: dict[str, list[tuple[str, str]]] = {}
        for name in dict.fromkeys([*headings, *self.commands]):
            row = name.ljust(width), self.commands[name].get_short_help_str()
            sections.setdefault(headings.get(name, "Other commands"), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        main = {"Main options": _MAIN_OPTIONS.get(str(self.name), "data_root")}
        headings = _headings(_OPTIONS) | _headings(main)
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in main | _OPTIONS}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                name = max(option.opts, key=len).removeprefix("--").replace("-", "_")
                sections[headings.get(name, _OWN)].append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)
