"""The estimators of scikit-learn, XGBoost and LightGBM, and their trees as a `Forest`."""

import json
from typing import Any

import numpy as np
from msgspec.structs import asdict

from footprint_cli.errors import extra
from footprint_cli.model.card import Trees
from footprint_cli.model.trees.forest import Forest, Tree

MODULES = {"random-forest": "sklearn", "xgboost": "xgboost", "lightgbm": "lightgbm"}


def estimator(config: Trees, seed: int, threads: int) -> Any:
    settings = {key: value for key, value in asdict(config).items() if key not in Trees.__struct_fields__}
    settings |= {"random_state": seed, "n_jobs": threads}
    with extra("shallow", f"Training {config.name}"):
        if config.name == "random-forest":
            from sklearn.ensemble import RandomForestClassifier

            return RandomForestClassifier(**settings)
        if config.name == "xgboost":
            from xgboost import XGBClassifier

            return XGBClassifier(**settings, importance_type="total_gain")
        from lightgbm import LGBMClassifier

        return LGBMClassifier(**settings, importance_type="gain", deterministic=True, force_col_wise=True, verbose=-1)


def _from_sklearn(fitted: Any) -> list[Tree]:
    trees = [estimator.tree_ for estimator in fitted.estimators_]
    return [
        Tree(tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.value[:, 0, 1] / len(trees))
        for tree in trees
    ]


def _from_xgboost(fitted: Any) -> list[Tree]:
    """XGBoost's trees. It goes left below a condition, not at it, and stores a leaf's value as its condition."""
    trees = []
    for tree in json.loads(fitted.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
        keys = "left_children", "right_children", "split_indices", "split_conditions"
        left, right, feature, conditions = (np.array(tree[key]) for key in keys)
        trees.append(Tree(left, right, feature, np.ceil(conditions) - 1, conditions))
    return trees


def _from_lightgbm(fitted: Any) -> list[Tree]:
    trees = []
    for tree in fitted.booster_.dump_model()["tree_info"]:
        nodes = [tree["tree_structure"]]
        rows = []
        for node in nodes:
            if "leaf_value" in node:
                rows.append((-1, -1, 0, 0, node["leaf_value"]))
            else:
                rows.append((len(nodes), len(nodes) + 1, node["split_feature"], node["threshold"], 0))
                nodes += [node["left_child"], node["right_child"]]
        trees.append(Tree(*map(np.array, zip(*rows, strict=True))))
    return trees


def forest_of(config: Trees, fitted: Any) -> Forest:
    readers = {"random-forest": _from_sklearn, "xgboost": _from_xgboost, "lightgbm": _from_lightgbm}
    return Forest.of(readers[config.name](fitted))
