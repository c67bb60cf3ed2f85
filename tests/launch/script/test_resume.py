import pytest

from babysit.launch.script.resume import parse_resume
from babysit.model.errors import BabysitError

FILE, FOLDER = "--resume {{checkpoint}}", "--resume {{run_dir}}"
RESUME = 'parser.add_argument("--resume")\n'
RESTORE = "optimizer.load_state_dict(state['optimizer'])"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("torch.load(args.resume)", FILE),
        ("torch.load(Path(args.resume).expanduser())", FILE),
        ("with open(args.resume, 'rb') as file:\n    pickle.load(file)", FILE),
        ("torch.load(os.path.join(args.resume, 'last.pt'))", FOLDER),
        ("torch.load(Path(args.resume) / 'last.pt')", FOLDER),
        ("torch.load(f'{args.resume}/last.pt')", FOLDER),
        ("torch.load(args.resume + '/last.pt')", FOLDER),
        ("path = Path(args.resume)\npath = path / 'last.pt'\ntorch.load(path)", FOLDER),
        ("torch.load(sorted(Path(args.resume).glob('*.pt'))[-1])", FOLDER),
        ("p = args.resume\nif os.path.isdir(p):\n    p = os.path.join(p, 'last.pt')\ntorch.load(p)", FILE),
        ("def load_checkpoint(m, path):\n    torch.load(path + '/a.pt')\nload_checkpoint(m, args.resume)", FOLDER),
        ("def load(path):\n    path = Path(path) / 'a.pt'\n    torch.load(path)\nload(args.resume)", FOLDER),
        ("cfg.start = args.resume\ntorch.load(os.path.join(self.cfg.start, 'a.pt'))", FOLDER),
        ("torch.load(vars(args)['resume'])", FILE),
        ("accelerator.load_state(args.resume)", FILE),
        ("trainer.fit(model, ckpt_path=args.resume)", FILE),
        ("if args.resume == 'auto':\n    torch.load(newest())", "--resume auto"),
        ("p = newest() if args.resume == 'auto' else args.resume\ntorch.load(p)", FILE),
        ("torch.load(os.path.join(args.out, args.resume, 'last.pt'))", None),
        ("torch.load(f'ckpt/epoch_{args.resume}.pt')", "--resume {{number}}"),
        ("torch.load(args.resume + '.pt')", None),
        ("library.start(args.resume)", None),
        ("pass", None),
    ],
)
def test_the_use_of_the_argument_decides(project, body, expected):
    project.script(RESUME + body)
    assert project.resume() == expected


@pytest.mark.parametrize(
    ("help", "expected"),
    [("path to latest checkpoint", FILE), ("run directory with a checkpoint", FOLDER), ("name of the run", None)],
)
def test_the_help_decides_where_the_use_is_out_of_sight(project, help, expected):
    project.script(f"parser.add_argument('--resume', help={help!r})\nlibrary.start(args.resume)")
    assert project.resume() == expected


def test_a_number_is_a_switch_only_if_it_is_not_used(project):
    declared = "parser.add_argument('--resume', type=int, default=0, help='from a checkpoint')"
    project.script(declared, "if args.resume:\n    torch.load('last.pt')")
    assert project.next("python train.py", "last.pt") == "python train.py --resume 1"
    project.script(declared, "if args.resume:\n    torch.load(f'epoch_{args.resume}.pt')")
    assert project.resume() == "--resume {{number}}"


def test_a_keyword_default_shows_that_it_takes_no_path(project):
    project.script("parser.add_argument('--resume', default='best', help='which checkpoint')\nlibrary.start(args)")
    assert project.resume() is None


def test_the_use_outweighs_the_help(project):
    project.script("parser.add_argument('--resume', help='a file in the run directory')\ntorch.load(args.resume)")
    assert project.resume() == FILE


@pytest.mark.parametrize("flag", ["pretrained", "init_weights", "finetune_from", "teacher_ckpt", "resume_epoch"])
def test_starting_weights_are_not_a_resume(project, flag):
    project.script(
        f"p.add_argument('--{flag}')\nif os.path.exists(args.{flag}):\n state = torch.load(args.{flag})\n {RESTORE}"
    )
    assert project.resume() is None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"state = torch.load(args.checkpoint)\n{RESTORE}", "--checkpoint {{checkpoint}}"),
        ("model.load_state_dict(torch.load(args.checkpoint))", None),
        (
            "parser.add_argument('--eval', action='store_true')\nif args.eval:\n torch.load(args.checkpoint)['epoch']",
            None,
        ),
        (
            "p.add_argument('--resume', action='store_true')\nif args.resume:\n torch.load(args.checkpoint)['step']",
            "--resume --checkpoint {{checkpoint}}",
        ),
    ],
)
def test_a_neutral_name_needs_evidence(project, body, expected):
    project.script("parser.add_argument('--checkpoint')", body)
    assert project.resume() == expected


def test_a_switch_beside_the_path_that_is_saved_to(project):
    project.script(f"""
        parser.add_argument('--ckpt', default='last.pt')
        parser.add_argument('--resume', '-r', action='store_true')
        if args.resume:
            state = torch.load(args.ckpt)
            {RESTORE}
        torch.save(state, args.ckpt)
    """)
    assert project.next("python train.py", "last.pt") == "python train.py --resume"
    assert project.next("python train.py -r", "last.pt") == "python train.py -r"
    assert [project.recipe(f"python train.py {more}").continues for more in ("", "-r")] == [False, True]
    assert project.next("python train.py -r --x 1", afresh=True) == "python train.py --x 1"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"if os.path.exists(CKPT):\n state = torch.load(CKPT)\n {RESTORE}", ""),
        ("found = sorted(out.glob('*.pt'))\nif found:\n step = torch.load(found[-1])['step']", ""),
        ("def load(p):\n if not p.exists():\n  return 0\n return torch.load(p)['epoch']\nload(CKPT)", ""),
        ("try:\n start = torch.load(CKPT)['epoch']\nexcept FileNotFoundError:\n start = 0", ""),
        ("model.fit(x, callbacks=[keras.callbacks.BackupAndRestore('backup')])", ""),
        ("last = out / 'last.ckpt'\ntrainer.fit(model, ckpt_path=last if last.exists() else None)", ""),
        (
            "parser.add_argument('--ckpt', default='a.pt')\n"
            f"if os.path.exists(args.ckpt):\n state = torch.load(args.ckpt)\n {RESTORE}\ntorch.save(s, args.ckpt)",
            "",
        ),
        (
            "parser.add_argument('--ckpt_dir', default='c')\np = Path(args.ckpt_dir) / 'a.pt'\n"
            f"if p.exists():\n state = torch.load(p)\n {RESTORE}\ntorch.save(s, p)",
            "",
        ),
        ("if os.path.exists(CKPT):\n model.load_state_dict(torch.load(CKPT))", None),
        ("if os.path.exists(best_path):\n print(torch.load(best_path)['epoch'])", None),
        ("if os.path.exists('cache.pt'):\n data = torch.load('cache.pt')['inputs']", None),
        ("for e in r:\n loss.backward()\nif os.path.exists(CKPT):\n print(torch.load(CKPT)['epoch'])", None),
        (
            "p.add_argument('--warm', action='store_true')\nif args.warm and C.exists():\n torch.load(C)['step']",
            None,
        ),
        ("trainer.fit(model)", None),
        ("trainer.fit(model, ckpt_path='last')", None),
        ("ModelCheckpoint(dirpath='a')\ntrainer.fit(model, ckpt_path='last')", ""),
        ("go = None\nif list(out.glob('checkpoint-*')):\n go = True\ntrainer.train(resume_from_checkpoint=go)", ""),
    ],
)
def test_resuming_by_itself(project, body, expected):
    project.script(body)
    assert project.resume() == expected


@pytest.mark.parametrize(
    ("body", "in_place"),
    [
        ("torch.load(args.resume)", False),
        ("torch.load(args.resume)\nout = os.path.dirname(args.resume)", True),
        ("torch.load(args.resume)\nout = Path(args.resume).parent.parent", True),
        ("accelerator.load_state(os.path.join(args.out, os.path.basename(args.resume)))", True),
    ],
)
def test_paths_derived_from_the_checkpoint_pin_it(project, body, in_place):
    project.script(RESUME + body)
    assert project.recipe().resume.in_place == in_place


def test_the_folder_is_the_one_that_the_script_builds_on(project):
    project.script(RESUME + "torch.load(os.path.join(args.resume, 'state', 'last.pt'))")
    assert project.next("python train.py", "out/a/state/last.pt") == "python train.py --resume out/a"
    project.write("out/step_5/state/last.pt", "")
    assert project.next("python train.py", "out/step_5") == "python train.py --resume out/step_5"


def test_imports_are_followed_but_not_into_their_own_command_lines(project):
    project.write("pkg/__init__.py", "from .cli import build")
    project.write(
        "pkg/cli.py",
        """
        def build():
            parser.add_argument("--resume")
            parser.add_argument("--lr", default=0.5)
        def parse_args():
            parser.add_argument("--batch-size", default=1)
        if __name__ == "__main__":
            parser.add_argument("--workers", default=1)
        """,
    )
    project.write("pkg/state.py", "def restore(folder):\n    return torch.load(folder + '/a.pt')")
    project.write(
        "pkg/main.py", "import pkg\nfrom . import state\nargs = pkg.build().parse_args()\nstate.restore(args.resume)"
    )
    assert (project.resume("python -m pkg.main"), project.values("python -m pkg.main")) == (FOLDER, {"lr": 0.5})


def test_a_variable_or_a_config_key_can_be_the_argument(project):
    project.script("torch.load(os.environ.get('RESUME_FROM'))")
    assert project.rewritten("python train.py", "a.pt").env == {"RESUME_FROM": "a.pt"}
    project.script("parser.add_argument('--config')\ntorch.load(cfg['train']['resume'])")
    project.write("a.yaml", "train:\n  resume:\n  lr: 1\n")
    assert list(project.rewritten("python train.py --config a.yaml", "a.pt").files.values()) == [
        'train:\n  resume: "a.pt"\n  lr: 1\n'
    ]


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ("--from {{ run_dir }}/last.pt", ["--from", "my runs/last.pt"]),
        ("--from={{checkpoint}} --keep-going", ["--from", "my runs/a.pt", "--keep-going"]),
        ("load.path={{ checkpoint }}", ["load.path=my runs/a.pt"]),
        ("--opts MODEL.RESUME {{ checkpoint }}", ["--opts", "MODEL.RESUME", "my runs/a.pt"]),
        ("{{ checkpoint }}", ["my runs/a.pt"]),
        ("", []),
    ],
)
def test_what_the_user_states_wins_and_is_added_once(project, stated, words):
    project.script(RESUME + "torch.load(args.resume)")
    first = project.rewritten("python train.py", "other/b.pt", config={"resume": stated})
    assert list(project.rewritten(first, "my runs/a.pt", config={"resume": stated}).argv[2:]) == words


def test_the_command_line_of_babysit_wins_over_its_config(project):
    assert project.recipe(resume_with="--a {{ run_dir }}", resume="--b").resume.words == ("--a", "{{run_dir}}")


@pytest.mark.parametrize("text", ["--from 'open", "--from {{ checkpiont }}"])
def test_a_mistyped_statement_is_never_passed_to_the_script(project, text):
    assert project.recipe(resume_with=text).resume is None


def test_a_path_is_absolute_where_the_script_runs_in_another_folder(project):
    project.write("sub/train.py", RESUME + "torch.load(args.resume)")
    launch = project.rewritten("bash -c 'cd sub && python train.py'", "sub/a.pt")
    assert launch.argv[2] == f"cd sub && python train.py --resume {project.root}/sub/a.pt"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--resume '{{ checkpoint }}", "no closing quotation"),
        ("--r {{ ckpt }}", "{{ckpt}}"),
        ("--r {checkpoint}", "use {{"),
    ],
)
def test_mistyped_resume_arguments_are_an_error_that_names_the_cause(text, cause):
    with pytest.raises(BabysitError, match=cause):
        parse_resume(text)


def test_statements_on_one_line_are_followed(project):
    project.script("p.add_argument('--load')\nif a.load: s = torch.load(a.load); opt.load_state_dict(s['opt'])")
    assert project.resume() == "--load {{checkpoint}}"


def test_a_switch_is_known_by_its_flag_whatever_it_is_stored_as(project):
    project.script("p.add_argument('--continue', dest='cont', action='store_true')\nif a.cont: torch.load('m.pt')")
    assert project.resume() == "--continue"


@pytest.mark.parametrize(
    ("loaded", "named"),
    [
        ("rank{rank}.pt", "out/checkpoint-40"),
        ("model/rank{rank}.pt", "out/checkpoint-40"),
        ("{tag}/rank{rank}.pt", "out"),
        ("checkpoint-{step}", "out"),
    ],
)
def test_the_folder_is_named_from_which_a_path_with_variables_leads_to_the_checkpoint(project, loaded, named):
    project.write("out/checkpoint-40/rank0.pt", "")
    project.write("out/checkpoint-40/model/rank0.pt", "")
    project.script(RESUME, f'torch.load(f"{{args.resume}}/{loaded}")')
    assert project.next("python train.py", "out/checkpoint-40") == f"python train.py --resume {named}"
