"""RooFit's side of some rows. ROOT's own Python runs this file, so it imports nothing of ours.

It takes the name of a fit and a file of events. For each line of its input it fits from the same
start, and prints the values and errors. Its data set is built once, outside the time that counts.
"""

import json
import sys

import numpy as np
import ROOT


def mass_and_time(workspace):
    workspace.factory(
        "SUM::model("
        "ns[0, 2e6]*PROD::s(Gaussian::sm(m[5, 5.6], mu[5.1, 5.5], sigma[0.005, 0.2]),"
        "Exponential::st(t[0, 10], st_slope[-5, 0])),"
        "nb[0, 2e6]*PROD::b(Exponential::bm(m, bm_slope[-9, 0]),"
        "Exponential::bt(t, bt_slope[-9, 0])))"
    )
    return {}


def decay_time(workspace):
    workspace.factory("GaussModel::resolution(t[-1, 10], bias[-1, 1], scale[0.1, 5], dt[0, 2])")
    workspace.factory("Decay::model(t, tau[0.1, 5], resolution, SingleSided)")
    return {"ConditionalObservables": {workspace["dt"]}}


def z_peak(workspace):
    workspace.factory("BreitWigner::line(m[70, 110], mass[85, 95], 2.4952)")
    workspace.factory("CBShape::response(m, 0, sigma[0.1, 5], alpha[0.1, 5], 3)")
    # With an even number, the peak moves by half a bin.
    workspace["m"].setBins(1001, "cache")
    workspace.factory("FCONV::peak(m, line, response)")
    workspace["peak"].setBufferFraction(1.0)
    workspace.factory("SUM::model(ns[0, 2e4]*peak, nb[0, 2e4]*Exponential::b(m, slope[-1, 1]))")
    return {}


def main(name, path, start):
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    workspace, columns = ROOT.RooWorkspace(), dict(np.load(path))
    options = globals()[name](workspace)
    data = ROOT.RooDataSet.from_numpy(columns, [workspace[each] for each in columns])
    parameters = {workspace[key]: value for key, value in json.loads(start).items()}
    for _ in sys.stdin:
        for parameter, value in parameters.items():
            parameter.setVal(value)
            parameter.setError(0)
        workspace["model"].fitTo(data, PrintLevel=-1, Offset=True, **options)
        answer = [[each.getVal() for each in parameters], [each.getError() for each in parameters]]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
