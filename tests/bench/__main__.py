import argparse

from bench import fleet, rig, upgrades

SECTIONS = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(upgrades.rename_5, upgrades.rename_200, upgrades.rename_1000, upgrades.interfaces, upgrades.release),
        *(upgrades.namespaces, upgrades.other_kinds, upgrades.new_name, upgrades.ordinary),
        *(fleet.fleet, fleet.orphans, fleet.stuck, fleet.check),
    )
}

parser = argparse.ArgumentParser(prog="make bench", description="Each section has a control plane of its own.")
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
parser.add_argument("--runs", type=int, default=3, help="how many runs a median is taken from")
arguments = parser.parse_args()
if unknown := set(arguments.sections) - SECTIONS.keys():
    parser.error(f"there is no section {', '.join(sorted(unknown))}")
for name in arguments.sections or SECTIONS:
    with rig.running(arguments.runs) as running:
        SECTIONS[name](running)
