"""Tunes the dynamic rate's constants on a PyTorch model: python configs/dynamic_lr.py"""

import torch

import evolve

x = torch.linspace(-3, 3, 256)[:, None]
y = torch.sin(2 * x) * x
GENES = {
    "rate": evolve.Float(1e-3, 0.3, log=True),
    "P": evolve.Int(1, 16, log=True),
    "Q": evolve.Int(1, 32, log=True),
    "K": evolve.Float(0.1, 1000, log=True),
}


def train(genes):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(1, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=genes["rate"], momentum=0.9)
    scheduler = evolve.torch.DynamicLR(optimizer, genes["P"], genes["Q"], genes["K"])
    for _ in range(200):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x[::2]), y[::2])
        loss.backward()
        optimizer.step()
        scheduler.step(loss)
        with torch.no_grad():
            validation_loss = torch.nn.functional.mse_loss(model(x[1::2]), y[1::2])
        yield validation_loss


if __name__ == "__main__":
    result = evolve.minimize(train, GENES, evaluations=40, require=lambda g: g["P"] <= g["Q"])
    print(result.value, result.genes)
