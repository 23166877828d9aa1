"""Scripted judges: a function that goes by shared words, and a server on loopback that misbehaves to order."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def fields(prompt):
    """Return the quoted data of one of the library's prompts, by its label's first word."""
    return {label: json.loads(value) for label, value in re.findall(r'^(\w+)[\w ]*: ([\["].*)$', prompt, re.MULTILINE)}


def words(text):
    return re.findall(r"\w+", text.lower()) or ["nothing"]


def word_judge(prompt):
    """To this judge every word is an event and the answer to a question, and a score is the share of words found."""
    given = fields(prompt)
    if "Events" in given:
        labels = ["entailment" if event in words(given["Text"]) else "neutral" for event in given["Events"]]
        return json.dumps({"events": [{"relationship": label} for label in labels]})
    if "Options" in given:
        told = [option for option in given["Options"] if option[3:].lower() in words(given["Text"])]
        return min(told, key=lambda option: option[3:])[0] if told else "N/A"
    if "Reply" in given:
        is_right = given["True"] in words(given["Reply"])
        return json.dumps({"pred": "yes" if is_right else "no", "score": 5 if is_right else 1})
    if "Text" in given:
        return given["Text"] if "Question" in given else json.dumps({"events": words(given["Text"])[:10]})
    true = words(" ".join(given["References"]))
    if "Caption" not in given:
        return json.dumps({"questions": [{"question": "Which word?", "answer": word} for word in true[:3]]})
    lowest, highest = map(int, re.search(r"between (\d+) .* and (\d+)", prompt).groups())
    told = words(given["Caption"])
    share = sum(word in true for word in told) / len(told)
    return json.dumps({"reason": f"{share:.0%} is true.", "score": round(lowest + share * (highest - lowest))})


def completion(text, tokens=None, finish_reason="stop"):
    """``tokens`` are pairs of a token and the log-probabilities of its alternatives."""
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    if tokens:
        listed = [
            {"token": token, "top_logprobs": [{"token": other, "logprob": value} for other, value in others.items()]}
            for token, others in tokens
        ]
        choice["logprobs"] = {"content": listed}
    return {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


class Server(ThreadingHTTPServer):
    """``script(body)`` returns a reply's text, ``(status, payload, headers)``, or None to hang up.

    It may also return an iterator of the answer's raw bytes.

    Attributes:
        released: Set when the test ends. A script that waits for it stalls.
        hung_up: Released for each answer that the client did not read to its end.
    """

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.script = lambda body: word_judge(body["messages"][-1]["content"])
        self.requests = []
        self.released, self.hung_up = threading.Event(), threading.Semaphore(0)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def die(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "headers": dict(self.headers), "body": body})
        answer = self.server.script(body)
        if isinstance(answer, Iterator):
            try:
                self.wfile.writelines(answer)
            except OSError:
                self.server.hung_up.release()
        if not isinstance(answer, str | tuple):
            return
        status, payload, headers = (200, completion(answer), {}) if isinstance(answer, str) else answer
        payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(payload), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *arguments):
        pass
