"""The recipes of timm's networks, by family, which is the module of timm that defines them."""

from dataclasses import replace

from leaflight.models.recipe import FROM_SCRATCH, Recipe

# Batch norm lets these bear a higher rate.
STURDY_FAMILIES = {
    "byoanet", "byobnet", "convmixer", "cpubone", "cspnet", "cspnext", "densenet", "dla", "dpn", "efficientformer",
    "efficientformer_v2", "efficientnet", "efficientvim", "efficientvit_mit", "efficientvit_msra", "emo", "fasternet",
    "fastvit", "ghostnet", "hardcorenas", "hgnet", "hrnet", "iformer", "inception_next", "inception_resnet_v2",
    "inception_v3", "inception_v4", "lcnetv2", "levit", "lowformer", "mobilenetv3", "mobilevit", "nasnet", "nextvit",
    "pnasnet", "regnet", "repghost", "repvit", "res2net", "resnest", "resnet", "rexnet", "selecsls", "senet", "shvit",
    "sknet", "starnet", "swiftformer", "tiny_vit", "tinynext", "tresnet", "visformer", "volo", "vovnet", "xception",
    "xception_aligned", "xcit",
}  # fmt: skip
# These, mostly plain transformers, forget what they knew at a convolutional network's rate.
DELICATE_FAMILIES = {
    "beit", "cait", "convit", "crossvit", "deepseek_vit", "deit", "eva", "gemma4_vit", "hiera", "hieradet_sam2",
    "mlp_mixer", "naflexvit", "nest", "qwen3_vit", "sequencer", "swin_transformer", "swin_transformer_v2",
    "swin_transformer_v2_cr", "tnt", "vgg", "vision_transformer", "vision_transformer_hybrid",
    "vision_transformer_relpos", "vision_transformer_sam",
}  # fmt: skip
# Published weights with a recipe of their own, by architecture and tag.
TUNED = {
    # The first stage suits any photo as it is, and is the dearest to train.
    ("convnext_tiny", "fb_in22k"): Recipe(freeze=1, progressive=True, min_epochs=3),
}


def recipes(family: str, architecture: str, tag: str | None) -> tuple[Recipe, Recipe]:
    """The recipes for a network's published weights, and for random ones."""
    if family in STURDY_FAMILIES:
        pretrained, from_scratch = Recipe(lr=1e-3), replace(FROM_SCRATCH, lr=4e-3)
    else:
        pretrained, from_scratch = Recipe(lr=5e-5) if family in DELICATE_FAMILIES else Recipe(), FROM_SCRATCH
    return TUNED.get((architecture, tag or ""), pretrained), from_scratch


def resizing_recipe(recipe: Recipe, *, is_tiny: bool) -> Recipe:
    """The recipe of a network that resizes its images, which shrinking them first would only blur."""
    recipe = replace(recipe, progressive=False)
    # Warping a tiny image blurs it too, so that the network would learn from other images than it is asked about.
    tiny = replace(recipe, augment="none", lr=recipe.lr * 5 / 8, label_smoothing=0.1, steps=150, min_epochs=2)
    return tiny if is_tiny else recipe
