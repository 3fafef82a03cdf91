import json

from myriad_ops.cli.admin.rack_view import print_cabinet, print_tray
from tests.hwsim.rack.builders import busy_plant, strike


def shown(capsys, show, document):
    show(json.loads(json.dumps(document)))
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_a_cabinet_shows_its_elevation_power_and_coolant(capsys):
    plant = busy_plant()
    strike(plant, "pump", "cabinet-0/pump-1")
    for supply in range(3):
        strike(plant, "supply", f"cabinet-0/shelf-1/supply-{supply}")
    lines = shown(capsys, print_cabinet, plant.cabinet_report(0, 2000))
    assert "pumps 100% 0%" in lines
    assert "3 tray-0 Critical ████████ 4/4 2.8 87" in lines
    assert any(it.startswith("27–28 shelf-1 Critical ×××●●●●●●●●● 9 supplies") for it in lines)
    assert any("of 62.7 kW admitted; 66.0 kW by design" in line for line in lines)


def test_an_air_cooled_cabinet_has_no_coolant(capsys):
    assert "cooling air" in shown(
        capsys, print_cabinet, busy_plant("dgx-h100").cabinet_report(0, 0)
    )


def test_a_tray_shows_its_cards_and_what_is_wrong(capsys):
    plant = busy_plant()
    strike(plant, "slow_chip", "tray-3/card-1", speed=0.6)
    strike(plant, "nic", "tray-3/nic-2")
    lines = shown(capsys, print_tray, plant.tray_report(3, 2000))
    assert "network 4 of 5 OK, nic-2 Critical" in lines
    assert any(line.startswith("card-1 OK 100% 60%") for line in lines)
    assert "Critical tray-3/nic-2 The device does not answer" in lines
