"""Public models with their trained weights, each with a few inputs. They are downloaded from Hugging Face."""

import subprocess

import numpy
import skimage.data
import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
torch.backends.cudnn.allow_tf32 = False  # for the reference. `torch.export` reads this switch, and not its successor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TEXTS = (
    "A compiler turns a graph of tensor operations into kernels. When the numbers in that graph are stored in sixteen "
    "bits rather than thirty-two, the kernels move half as much memory, but every sum is rounded more coarsely.",
    "Translate to German: The ferry leaves at seven, so we should buy the tickets tonight and pack before dinner.",
    "Knead the dough for ten minutes, let it rise under a damp cloth until it has doubled, and bake it at 230 degrees. "
    "The loaf is done when it sounds hollow. Question: how long is the dough kneaded?",
    "In 1859 a solar storm set telegraph offices on fire, and auroras were seen as far south as Cuba. What would "
    "such a storm do to satellites and power grids today? Nobody knows for sure, and few want to find out.",
)


class FirstOutput(torch.nn.Module):
    """The logits, or the last hidden state."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, **call):
        return self.model(**call)[0]


def texts(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return [{"input_ids": tokenizer(text, return_tensors="pt").input_ids} for text in TEXTS]


def texts_with_answers(name):
    """The decoder reads the start of the next text."""
    inputs = texts(name)
    answers = [torch.nn.functional.pad(item["input_ids"][:, :15], (1, 0)) for item in inputs[1:] + inputs[:1]]
    return [item | {"decoder_input_ids": answer} for item, answer in zip(inputs, answers, strict=True)]


def photographs(name):
    """Those that ship with scikit-image, at ImageNet's size and about its statistics."""
    pictures = (skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket())
    batches = (torch.from_numpy(numpy.array(picture)).permute(2, 0, 1)[None] / 255 for picture in pictures)
    resized = (torch.nn.functional.interpolate(batch, 224, mode="bilinear", antialias=True) for batch in batches)
    return [{"pixel_values": ((batch - 0.45) / 0.25).contiguous()} for batch in resized]


def speech(name):
    """The first seconds of each text, spoken by espeak-ng."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    return [dict(extractor(spoken(text), sampling_rate=16_000, return_tensors="pt")) for text in TEXTS]


def spoken(text, seconds=3):
    wave = subprocess.run(["espeak-ng", "--stdout", text], capture_output=True, check=True).stdout
    samples = torch.frombuffer(bytearray(wave[44:]), dtype=torch.int16)[: seconds * 22_050] / 2**15
    return torch.nn.functional.interpolate(samples[None, None], seconds * 16_000, mode="linear")[0, 0].numpy()


def speech_with_transcripts(name):
    pairs = zip(speech(name), texts(name), strict=True)
    return [sound | {"decoder_input_ids": text["input_ids"][:, :12].clone()} for sound, text in pairs]


NO_CACHE = {"use_cache": False}
MODELS = {
    "google/flan-t5-base": (transformers.AutoModelForSeq2SeqLM, texts_with_answers, NO_CACHE),
    "distilbert/distilgpt2": (transformers.AutoModelForCausalLM, texts, NO_CACHE),
    "google-bert/bert-base-uncased": (transformers.AutoModel, texts, {}),
    "sentence-transformers/all-MiniLM-L6-v2": (transformers.AutoModel, texts, {}),
    "microsoft/resnet-50": (transformers.AutoModelForImageClassification, photographs, {}),
    "google/vit-base-patch16-224": (transformers.AutoModelForImageClassification, photographs, {}),
    "facebook/dinov2-small": (transformers.AutoModel, photographs, {}),
    "openai/whisper-tiny": (transformers.AutoModelForSpeechSeq2Seq, speech_with_transcripts, NO_CACHE),
    "facebook/wav2vec2-base-960h": (transformers.AutoModelForCTC, speech, {}),
}
DETECTORS = {"facebook/detr-resnet-50": (transformers.AutoModelForObjectDetection, photographs, {})}


def load(name, is_wrapped=True):
    """The model, and its calls as keywords."""
    kind, inputs, settings = (MODELS | DETECTORS)[name]
    model = kind.from_pretrained(name, dtype=torch.float32).eval().to(DEVICE)
    calls = [{key: x.to(DEVICE) for key, x in call.items()} | settings for call in inputs(name)]
    return FirstOutput(model) if is_wrapped and name in MODELS else model, calls


def error_of(expected, actual):
    """The relative L2 error of a detector's boxes, or else of the first output."""
    if not torch.is_tensor(expected):
        key = "pred_boxes" if "pred_boxes" in expected else next(iter(expected))
        expected, actual = expected[key], actual[key]
    return ((actual.float() - expected).norm() / expected.norm()).item()
