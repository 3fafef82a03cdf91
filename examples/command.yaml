# Needs: myriad cluster allow-commands default
kind: command
pool: hopper
chips: 16
command: echo "rank $RANK of $WORLD_SIZE, on $MYRIAD_TRAY"
