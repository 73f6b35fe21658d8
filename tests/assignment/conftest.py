import pytest

DAYS = ("2024-03-03", "2024-03-04", "2024-03-05", "2024-03-06")
HOURS = range(7, 17)
TRIPS = {"AE": 1000, "EA": 200, "CE": 100, "AB": 50}
STATIONS = "station_id,name,lat,lon\n" + "".join(f"{s},{s}town,0,{0.018 * n}\n" for n, s in enumerate("ABCDEF"))
LINKS = "from_station,to_station,line,minutes\nA,B,Red,3\nB,C,Red,3\nC,D,Red,3\nD,E,Red,3\n"
SERVICE = "line,start,end,headway_minutes,days,train_capacity\nRed,07:00,17:00,10,,200\nRed,08:00,09:00,5,workday,200\n"


@pytest.fixture
def red_line(make_site, load):
    """The line A to E, with 2 km between its stations, and F off it. Each hour from Sunday to Wednesday has `trips`."""

    def make(toml="", trips=TRIPS, service=SERVICE):
        site = make_site(
            f'interval_minutes = 60\nservice_start = "07:00"\nservice_end = "17:00"\n[forecast]\nhorizons = 2\n{toml}'
        )
        for kind, text in {"stations": STATIONS, "links": LINKS, "service": service}.items():
            if text:
                load(site, kind, text)
        rows = (
            f"{day} {hour:02}:00,{day} {hour + 1:02}:00,{origin},{destination},{count}\n"
            for day in DAYS
            for hour in HOURS
            for (origin, destination), count in trips.items()
        )
        load(site, "od", "interval_start,interval_end,origin,destination,trips\n" + "".join(rows))
        return site

    return make
