"""The child that fetches `heartbeat_url`. If that fails, it is for the monitor to ring."""

from urllib.request import urlopen

from omcd.host.children import read_request

if __name__ == "__main__":
    request = read_request()
    urlopen(request["url"], timeout=request["seconds"]).close()
