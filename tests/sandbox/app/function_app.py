"""A tiny app with one trigger of each kind, for testing the host."""

import threading

import azure.functions as func

app = func.FunctionApp()


@app.event_grid_trigger("event")
def on_event(event: func.EventGridEvent) -> None:
    if event.subject == "bad":
        raise ValueError(event.subject)
    print(f"<{type(event).__name__} {event.subject}>")


@app.queue_trigger("message", "%WORK_QUEUE%", "AzureWebJobsStorage")
def on_message(message: func.QueueMessage) -> None:
    text = message.get_body().decode()
    print(f"<{text} {message.dequeue_count}>")
    if text == "fail":
        raise ValueError(text)
    if text == "stall" and message.dequeue_count == 1:
        threading.Event().wait()


@app.timer_trigger("timer", "0 * * * * *")
def tick(timer: func.TimerRequest) -> None:
    print("<tick>")


@app.route("runs/{id}", methods=["GET"])
def run(req: func.HttpRequest) -> func.HttpResponse:
    return func.HttpResponse(req.route_params["id"], status_code=202, headers={"Location": req.url})


@app.route("override", methods=["POST"], auth_level=func.AuthLevel.ADMIN)
def override(req: func.HttpRequest) -> str:
    return req.get_json()["version"]
