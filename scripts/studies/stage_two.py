"""Semi-UFormer's second stage, part by part. All the students start from one teacher."""

from studies.runs import Study
from studies.tables import Judge, scores_table

_RECIPE = "train/semi_uformer_small"
_PAPERS = (
    "train:transfer=~",
    "train:loss_weights={identity: 2, dark_channel: 0.01, total_variation: 1e-5}",
    "datasets:unlabeled:zoom_out=0",
)
_STUDENTS = {
    "student, with the paper's losses": _PAPERS,
    "+ whole scenes, a light Eq. 8, and no TV loss": ("train:transfer=~",),
    "+ weather transfer (the recipe)": (),
}
_JUDGES = (
    *(Judge(f"{name} ↑", "psnr", name) for name in ("HSTS", "HazeRD", "I-HAZE")),
    *(
        Judge(title, metric, "real-haze")
        for title, metric in (("FADE ↓", "fade"), ("SSEQ ↓", "sseq"), ("HCC ↑", "hcc"))
    ),
)


def stage_two(study: Study) -> list[str]:
    teacher = study.train("semi_teacher", _RECIPE, "train:stages=teacher")
    start = "train:stages=student", f"path:pretrain_network_g={teacher}"
    rows = {"teacher": teacher}
    for number, (row, own) in enumerate(_STUDENTS.items()):
        rows[row] = study.train(f"semi_student_{number}", _RECIPE, *start, *own)
    sseq = [f"val:metrics:sseq:model={study.sseq}"] if study.sseq else []
    return [scores_table(dict.fromkeys(_JUDGES, study.compare("stage_two", "haze", rows, "teacher", *sseq)), rows)]
