# The hook that omcd 0.1 installed lets a paused session go if it finds no file here, taking omcd
# for uninstalled. So this stays, and a pause outlasts the upgrade. The script is brake/brake.sh.
