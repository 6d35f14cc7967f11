"""Move a fit's rows with no fix to the group `timeline`, so that other groups are by fix."""

import json
from typing import Any

import numpy as np
import xarray as xr

from movezoo.groups import data_groups
from movezoo.models.parts.midpoints import at_fixes, state_rows
from movezoo.models.parts.unobserved import (
    SITE,
    UNOBSERVED,
    fix_of_rows,
    observed_rows,
    within_fixes,
)
from movezoo.results.fit import Fit

GROUP = "timeline"
_OF_ROWS = {
    "constant_data": ("time", "step"),
    "decoded": ("best_state", "probability", "sampled_states"),
}
_OF_STEPS = "observed_data", "posterior_predictive", "prior_predictive"


def by_fix(fit: Fit, data: Any) -> Fit:
    """Convert a fit with an `observation` for each row of `data` to one with one for each fix."""
    if (observed := observed_rows(data)) is None:
        return fit
    groups = {name: node.to_dataset() for name, node in fit.tree.children.items()}
    burst, fix = np.cumsum(data.clock.opens), fix_of_rows(data)
    rows = {name: groups[key][name] for key, names in _OF_ROWS.items() for name in names}
    timeline = xr.Dataset(rows).rename(observation="row")
    timeline = timeline.assign(fix=("row", fix), observed=("row", observed))

    for name, group in groups.items():
        if name == "log_likelihood":  # whose terms or blocks are labelled by their first row
            dim = "observation" if "observation" in group.dims else "block"
            groups[name] = group.assign_coords({dim: fix[group[dim].values]})
        elif name == "diagnostics" and "fix" in group.dims:
            groups[name] = group.assign_coords(fix=fix[group["fix"].values])
        elif "observation" in group.dims:
            kept = group.isel(observation=observed).drop_vars(SITE, errors="ignore")
            if name in _OF_STEPS:
                for site, each in group.drop_vars(SITE, errors="ignore").items():
                    if "observation" in each.dims:
                        axis = each.dims.index("observation")
                        kept[site] = each.dims, at_fixes(data, each.values, axis)
            elif name == "decoded":
                for key in group.keys() & {*_OF_ROWS[name], "best_mode", "mode_probability"}:
                    kept[key] = group[key].variable.isel(observation=state_rows(data))
                kept["log_density"] = "observation", np.bincount(fix, group["log_density"].values)
            elif name == "constant_data":
                inside = data.clock.step * within_fixes(observed, burst)[1]
                kept["step"] = "observation", np.bincount(fix, inside)
            numbered = {"observation": fix[observed]} if "observation" in kept.coords else {}
            groups[name] = kept.assign_coords(numbered)

    summary, step = fit.summary, groups["constant_data"]["step"].values
    values = [data_groups.fingerprint(each) for each in groups["observed_data"].values()]
    if SITE in summary["observed"]:  # the likelihood is also that of the missed attempts
        values.append(
            data_groups.fingerprint(np.bincount(fix, data.derived[UNOBSERVED].rows.attempts))
        )
    summary["fingerprints"] = {"values": sorted(values), "steps": data_groups.fingerprint(step)}
    summary |= {"observations": len(step), "observed": list(groups["observed_data"])}
    root = xr.Dataset(attrs=fit.tree.attrs | {"summary": json.dumps(summary)})
    return Fit(xr.DataTree.from_dict({"/": root, GROUP: timeline} | groups))
